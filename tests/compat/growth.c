/* Threads, and how memory, mappings and time grow. */
#define _GNU_SOURCE

#include <limits.h>

#include "common.h"

static void expect_steady(long before, long slack_mb) {
  long grown = (footprint_kb() - before) / 1024;
  CHECKF(grown < slack_mb, "memory grew by %ld MiB, allowed %ld", grown, slack_mb);
}

/* Each thread frees a few blocks and leaves one to its creator. */
static void* brief_thread(void* arg) {
  for (size_t n = 24; n < 20000; n *= 5) free(alloc_filled(n, 1));
  return alloc_filled(200, (int)(uintptr_t)arg);
}
static void short_threads(void) {
  long before = 0, maps = 0;
  for (int i = 0; i < 10000; i += 4) {
    pthread_t t[4];
    if (i == 2000) {
      before = footprint_kb();
      maps = mapping_count();
    }
    for (uintptr_t k = 0; k < 4; k++) t[k] = start_thread(brief_thread, (void*)k);
    for (int k = 0; k < 4; k++) {
      void* p;
      CHECK(pthread_join(t[k], &p) == 0 && all_bytes(p, k, 200));
      free(p);
    }
  }
  expect_steady(before, 8);
  CHECKF(mapping_count() - maps < 1000, "%ld more mappings", mapping_count() - maps);
}

/* Key destructors allocate in every round, so also after the allocator's own has run.
 * Half of the threads have never called the allocator before that. */
static pthread_key_t key;
static int destructor_runs;
static void rearm(void* left) {
  for (size_t n = 40; n < 30000; n *= 8) free(alloc_filled(n, 2));
  destructor_runs++;
  if ((uintptr_t)left > 1) pthread_setspecific(key, (char*)left - 1);
}
static void* arm_destructor(void* allocate) {
  if (allocate) CHECK(strerror(123456)); /* libc frees this buffer after all key destructors */
  pthread_setspecific(key, (void*)PTHREAD_DESTRUCTOR_ITERATIONS);
  return NULL;
}
static void thread_exit_allocates(void) {
  long before = 0;
  free(alloc_filled(1, 0));
  CHECK(pthread_key_create(&key, rearm) == 0);
  for (uintptr_t i = 0; i < 2000; i++) {
    if (i == 500) before = footprint_kb();
    pthread_join(start_thread(arm_destructor, (void*)(i % 2)), NULL);
  }
  CHECK(destructor_runs == 2000 * PTHREAD_DESTRUCTOR_ITERATIONS);
  expect_steady(before, 8);
}

/* One thread only allocates and the other only frees: about 250 MiB pass, 1 MiB is live. */
enum { BATCH = 1000, BATCHES = 500 };
static char* batch[2][BATCH];
static pthread_barrier_t handover;
static void* consume(void* arg) {
  for (int b = 0; b < BATCHES; b++) {
    pthread_barrier_wait(&handover);
    for (int i = 0; i < BATCH; i++) {
      CHECK(all_bytes(batch[b % 2][i], b, 16));
      free(batch[b % 2][i]);
    }
  }
  pthread_barrier_wait(&handover); /* stays alive until the measurement is over */
  return arg;
}
static void producer_consumer(void) {
  long before = 0;
  uint32_t seed = 1;
  CHECK(pthread_barrier_init(&handover, NULL, 2) == 0);
  pthread_t t = start_thread(consume, NULL);
  for (int b = 0; b < BATCHES; b++) {
    if (b == BATCHES / 5) before = footprint_kb();
    for (int i = 0; i < BATCH; i++) batch[b % 2][i] = alloc_filled(16 + rnd(&seed) % 1000, b);
    pthread_barrier_wait(&handover);
  }
  expect_steady(before, 16);
  pthread_barrier_wait(&handover);
  pthread_join(t, NULL);
}

/* Within 1.5 s of light work after a peak, three quarters of it are back with the system. */
static void memory_returned(void) {
  long before = footprint_kb(), kept;
  void** held = alloc_bulk(240 * MB);
  long peak = footprint_kb() - before;
  CHECKF(peak > 200 * 1024, "the measurement saw only %ld MiB of the peak", peak / 1024);
  free_chain(held);
  double end = seconds(CLOCK_MONOTONIC) + 1.5;
  while ((kept = footprint_kb() - before) > 60 * 1024 && seconds(CLOCK_MONOTONIC) < end) {
    alloc_churn(1, 200);
    usleep(50000);
  }
  CHECKF(kept <= 60 * 1024, "%ld MiB of a %ld MiB peak are still held", kept / 1024, peak / 1024);
}

/* The usual vm.max_map_count is 65530; half of it is left to the program, whatever is set here. */
static void expect_few_mappings(void) {
  long n = mapping_count();
  CHECKF(n < 32000, "%ld mappings", n);
}

static void many_large_blocks(void) {
  static void* p[100000];
  for (size_t i = 0; i < COUNT(p); i++)
    CHECKF((p[i] = malloc(300 * KB)), "block %zu failed, errno %d", i, errno);
  expect_few_mappings();
  long mb = footprint_kb() / 1024;
  CHECKF(mb < 1024, "untouched blocks take %ld MiB", mb);
  for (size_t i = 0; i < COUNT(p); i++) free(p[i]);
}

/* Steps of 16 bytes to 1 MiB, then of 4 KiB to 200 MiB. A move costs the buffer's size, whether it
 * takes bytes or pages along, and all moves together must stay in proportion. */
static void realloc_growth(void) {
  size_t n = 0, moved = 0;
  char* p = NULL;
  while (n < 200 * MB) {
    size_t step = n < MB ? 16 : 4 * KB;
    uintptr_t old = (uintptr_t)p;
    CHECKF((p = realloc(p, n + step)), "realloc failed at %zu bytes", n);
    moved += opaque((uintptr_t)p) != old ? n : 0;
    CHECKF(moved < 8 * GB, "%zu MiB were moved on the way to %zu MiB", moved / MB, n / MB);
    memset(p + n, (int)(n / (4 * KB)), step);
    n += step;
  }
  for (size_t at = 0; at < n; at += 4 * KB) CHECK(all_bytes(p + at, (int)(at / (4 * KB)), 4 * KB));
  long mb = footprint_kb() / 1024;
  CHECKF(mb < 800, "a buffer of 200 MiB takes %ld MiB", mb);
  free(p);
}

MAIN(CASE(short_threads), CASE(thread_exit_allocates), CASE(producer_consumer),
     CASE(memory_returned), CASE(many_large_blocks), CASE(realloc_growth))
