/* What the heap promises at every size, and about its own memory. */
#define _GNU_SOURCE
#include <stickymalloc.h>

#include "support/child.h"

static size_t next_size(size_t n) { return n + 1 + (n < 150 ? 0 : n / 20); }

static void overflow_and_free(void* size) {
  char* p = malloc((size_t)size);
  write_byte(p + (size_t)size);
  free(p);
}

static void underflow_and_free(void* size) {
  char* p = malloc((size_t)size);
  write_byte(p - 1);
  free(p);
}

/* Whether or not it stays in place, the damaged byte becomes the object's. */
static void overflow_and_grow(void* size) {
  char* p = malloc((size_t)size);
  write_byte(p + (size_t)size);
  free(realloc(p, (size_t)size + 1));
}

static void one_byte_at_every_size(void) {
  for (size_t n = 0; n < MB; n = next_size(n)) {
    CHECKF(death_of(overflow_and_free, (void*)n), "an overflow of %zu bytes went unseen", n);
    CHECKF(death_of(overflow_and_grow, (void*)n), "realloc hid an overflow of %zu bytes", n);
    CHECKF(death_of(underflow_and_free, (void*)n), "an underflow of %zu bytes went unseen", n);
  }
}

static void sizes_are_exact(void) {
  static char global;
  char local = 0;
  for (size_t n = 0; n < 4 * MB; n = next_size(n)) {
    char* p = alloc_filled(n, 1);
    CHECKF(malloc_usable_size(p) == n, "%zu of %zu bytes are usable", malloc_usable_size(p), n);
    CHECK(sticky_remaining(p) == n && sticky_remaining(p + n / 2) == n - n / 2);
    CHECKF(sticky_remaining(p + n) == 0, "the end of %zu bytes", n);
    free(p);
    CHECKF(sticky_remaining(p) == 0 && sticky_remaining(p + n / 2) == 0, "freed, %zu bytes", n);
  }
  const void* foreign[] = {NULL, &local, &global, "text", (void*)-1, (void*)(1UL << 47)};
  for (size_t i = 0; i < COUNT(foreign); i++) CHECK(sticky_remaining(foreign[i]) == SIZE_MAX);
}

static void large_objects_are_fenced(void) {
  for (size_t n = 272 * KB; n < 80 * MB; n = (n * 3 + 48) & ~(size_t)15) {
    char* p = malloc(n);
    char* first_page = p - (uintptr_t)p % PAGE;
    p[0] = p[n - 1] = 1;
    CHECKF(death_of(read_byte, p + n) == SIGSEGV, "no guard page right after %zu bytes", n);
    CHECKF(death_of(read_byte, first_page - 1) == SIGSEGV ||
               death_of(read_byte, first_page - PAGE - 1) == SIGSEGV,
           "no guard page before %zu bytes", n);
    free(p);
    CHECKF(death_of(read_byte, p + n / 2) == SIGSEGV, "%zu freed bytes can be read", n);
  }
}

static void large_calloc_touches_nothing(void) {
  free(calloc(1, MB));
  long before = footprint_kb();
  for (int round = 0; round < 3; round++) {
    void* p[] = {calloc(1, 2 * GB), calloc(64, MB), calloc(8, MB)};
    long grown = footprint_kb() - before;
    CHECKF(p[0] && p[1] && p[2] && grown < 2048, "untouched blocks take %ld KiB", grown);
    for (size_t i = 0; i < COUNT(p); i++) free(p[i]);
  }
}

/* Of two threads that free one object at the same moment, one is stopped in that very call. */
static void* volatile contested;
static int arrived;
static void* free_contested(void* size) {
  free(malloc((size_t)size));
  __atomic_add_fetch(&arrived, 1, __ATOMIC_ACQ_REL);
  for (int spins = 0; LOAD(arrived) < 2; spins++)
    if (spins > 20000) sched_yield();
  free(contested);
  return NULL;
}
static void race(void* size) {
  contested = alloc_filled((size_t)size, 1);
  pthread_t other = start_thread(free_contested, size);
  free_contested(size);
  pthread_join(other, NULL);
}
static void racing_double_free_is_stopped_at_once(void) {
  static const size_t sizes[] = {48, 48, 3000, 40000, 300000};
  for (size_t i = 0; i < 300; i++) {
    size_t size = sizes[i % COUNT(sizes)];
    int signal = death_of(race, (void*)size);
    CHECKF(signal == SIGABRT, "the race for %zu bytes ended in signal %d", size, signal);
  }
}

MAIN(CASE(one_byte_at_every_size), CASE(sizes_are_exact), CASE(large_objects_are_fenced),
     CASE(large_calloc_touches_nothing), CASE(racing_double_free_is_stopped_at_once))
