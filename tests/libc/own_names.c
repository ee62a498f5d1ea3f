/* A library whose functions have the names of checked calls, but other arguments. NAMES lists them
 * as X(name). It calls each from its constructor, which runs before ours, and again from main. */
void _exit(int);

/* A library that imports dlsym might be a wrapper, so our names stay bound and the gates decide. */
void* dlsym(void*, const char*);
void* (*look_up)(void*, const char*) = dlsym;

#ifndef NAMES
#define NAMES X(getline)
#endif

#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, double x
#define X(name)                               \
  long own_##name(PARAMETERS) __asm__(#name); \
  long own_##name(PARAMETERS) { return a + b + c + d + e + f + g + h + i + (long)x + sizeof #name; }
NAMES
#undef X

__attribute__((constructor)) void call_all(void) {
#define X(name) \
  if (own_##name(1, 2, 3, 4, 5, 6, 7, 8, 9, 100.) != 145 + sizeof #name) _exit(3);
  NAMES
}
