/* A library that gives some of our names a meaning of its own. With USER, code that uses them. */
// clang-format off
#define NAMES(X) \
  X(daemon) X(forkpty) X(popen) X(cfree) X(valloc) X(reallocarray) X(ssignal) X(madvise) X(prctl) \
  X(mallinfo) X(malloc_trim) X(free_sized) X(mallocx) X(getline)
// clang-format on

#define DECLARE(name) double name(long a, long b, long c, long d, long e, long f, long g, double h);
NAMES(DECLARE)
extern long sigset;

#ifdef USER
void _exit(int);

static void use_all(void) {
#define CALL(name) \
  if (name(1, 2, 3, 4, 5, 6, 7, 0.5) != 28.5 + sizeof #name) _exit(1);
  NAMES(CALL)
  static __typeof__(daemon)* volatile const kept = daemon;
  if (kept != daemon || sigset < 7) _exit(2);
  sigset++;
}

/* Nothing has allocated yet. */
__attribute__((constructor)) static void early(void) { use_all(); }

int USER(void) {
  use_all();
  return 0;
}
#else
#define DEFINE(name)                                                              \
  double name(long a, long b, long c, long d, long e, long f, long g, double h) { \
    return a + b + c + d + e + f + g + h + sizeof #name;                          \
  }
NAMES(DEFINE)
long sigset = 7;
#endif
