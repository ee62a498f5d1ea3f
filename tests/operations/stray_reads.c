/* Reads that go a little too far, as those of a vector loop do. */
#include "compat/common.h"

enum { SIZE = 64 };

/* Among objects of this size, only a sample ends at the end of a page, before a closed one. */
static volatile char* next_sample(void) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  for (;;) {
    char* object = malloc(SIZE);
    char* end = (char*)opaque((size_t)object + SIZE);
    if ((size_t)end % PAGE == 0 && syscall(SYS_write, ends[1], end, 1) < 0) return object;
    free(object);
  }
}

static void reads_past_samples(void) {
  for (volatile int i = 0; i < 3; i++) {
    volatile char* object = next_sample();
    object[0] = 7;
    opaque(object[SIZE]);
    CHECK(object[0] == 7);
    free((char*)object);
  }
}

/* The kernel would end this thread for a fault. Among so many objects some would be samples. */
static void* read_past_all(void* unused) {
  sigset_t all;
  sigfillset(&all);
  CHECK(sigprocmask(SIG_BLOCK, &all, NULL) == 0);
  for (volatile int i = 0; i < 3000000; i++) {
    volatile char* object = malloc(opaque(SIZE));
    opaque(object[SIZE]);
    free((char*)object);
  }
  return unused;
}

static void reads_past_all_with_signals_blocked(void) {
  pthread_t worker;
  CHECK(pthread_create(&worker, NULL, read_past_all, NULL) == 0 && pthread_join(worker, NULL) == 0);
}

static void reads_then_writes_past_sample(void) {
  volatile char* object = next_sample();
  opaque(object[SIZE]);
  object[SIZE] = 1;
}

static void calls_freed_sample(void) {
  const size_t object = (size_t)next_sample();
  free((char*)object);
  ((void (*)(void))opaque(object))();
}

/* Each object must be whole, whatever was done to the guard page of an earlier one. */
static void reads_past_large_objects(void) {
  for (volatile size_t i = 0; i < 100; i++) {
    const size_t size = (256 + (i % 7 * 64)) * KB + PAGE;
    volatile char* object = malloc(size);
    memset((char*)object, 7, size);
    opaque(object[size + 8]);
    CHECK(object[size - 1] == 7);
    free((char*)object);
  }
}

static void reads_then_writes_past_large_object(void) {
  volatile char* object = malloc(MB);
  opaque(object[MB]);
  object[MB] = 1;
}

MAIN(CASE(reads_past_samples), CASE(reads_past_all_with_signals_blocked),
     CASE(reads_then_writes_past_sample), CASE(calls_freed_sample), CASE(reads_past_large_objects),
     CASE(reads_then_writes_past_large_object))
