/* Functions whose frames are unusual. Usage: frames CASE NUMBER */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))

static volatile size_t twelve = 12;

/* As a library does that has not been rebuilt. */
NOINLINE __attribute__((disable_sanitizer_instrumentation)) static void scribble(volatile char* to,
                                                                                 int count) {
  while (count-- > 0) *to++ = 'x';
}

NOINLINE static void fixed(int count) {
  char name[12];
  scribble(name, count);
}

NOINLINE static void variable(int count) {
  char name[twelve];
  scribble(name, count);
}

NOINLINE static void fill(volatile char* to, int count) {
  while (count-- > 0) *to++ = 'x';
}

/* The smaller object has the larger one's slot in between. */
NOINLINE static void turns(void (*write)(volatile char*, int), int count) {
  for (size_t round = 0; round < twelve; round++) {
    {
      char wide[900];
      write(wide, sizeof(wide));
    }
    char name[600];
    write(name, count + 588);
  }
}

#define CASE(number, size)                                        \
  case number: {                                                  \
    char text[size];                                              \
    length += snprintf(text, sizeof(text), "%d", number + depth); \
    break;                                                        \
  }
#define FOUR(first, size) \
  CASE(first, size) CASE(first + 1, size) CASE(first + 2, size) CASE(first + 3, size)
#define WALKER(name, size)                                                              \
  NOINLINE static int name(int depth) {                                                 \
    int length = 0;                                                                     \
    for (size_t step = 0; step <= twelve; step++) {                                     \
      switch (step) {                                                                   \
        FOUR(0, size)                                                                   \
        FOUR(4, size) FOUR(8, size) default : if (depth > 0) length += name(depth - 1); \
      }                                                                                 \
    }                                                                                   \
    return length;                                                                      \
  }
WALKER(walk_with_paths, 4096)
WALKER(walk_with_words, 100)

static pthread_barrier_t meeting;

static void* use_many_classes(void* unused) {
  char small[10], medium[100], large[1000], huge[10000];
  char* all[] = {small, medium, large, huge};
  for (int i = 0; i < 4; i++) fill(all[i], 10);
  pthread_barrier_wait(&meeting);
  pthread_barrier_wait(&meeting);
  return unused;
}

/* Prints the mappings while all the threads are alive. */
static void threads(int count) {
  pthread_t thread;
  pthread_barrier_init(&meeting, NULL, count + 1);
  for (int i = 0; i < count; i++) {
    if (pthread_create(&thread, NULL, use_many_classes, NULL) != 0) exit(1);
  }
  pthread_barrier_wait(&meeting);
  FILE* maps = fopen("/proc/self/maps", "r");
  for (int letter; (letter = getc(maps)) != EOF;) putchar(letter);
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const char* name = arguments[1];
  const int number = atoi(arguments[2]);
  if (!strcmp(name, "fixed")) fixed(number);
  if (!strcmp(name, "variable")) variable(number);
  if (!strcmp(name, "turns")) turns(scribble, number);
  if (!strcmp(name, "checked_turns")) turns(fill, number);
  if (!strcmp(name, "paths")) printf("%d\n", walk_with_paths(number));
  if (!strcmp(name, "words")) printf("%d\n", walk_with_words(number));
  if (!strcmp(name, "threads")) threads(number);
  return 0;
}
