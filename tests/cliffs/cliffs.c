/* Cost follows use. Everything here is counted, never timed. */
#include <limits.h>
#include <semaphore.h>

#include "compat/common.h"

static long faults(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

static long mapped_kb(void) { return proc_value("/proc/self/status", "\nVmSize:"); }

static void barely_used_blocks_take_no_memory(void) {
  static char* held[400];
  static const size_t sizes[] = {40 * KB, 64 * KB, 200 * KB, 3 * MB};
  for (size_t s = 0; s < COUNT(sizes); s++) {
    long before = footprint_kb();
    for (int round = 0; round < 3; round++)
      for (size_t i = 0; i < COUNT(held); i++) {
        free(held[i]);
        *(held[i] = malloc(sizes[s])) = 1;
      }
    long each = (footprint_kb() - before) / (long)COUNT(held);
    CHECKF(each <= 24, "a block of %zu bytes takes %ld KiB", sizes[s], each);
  }
}

static void a_barely_used_buffer_takes_few_faults(void) {
  static const size_t sizes[] = {256 * KB + 33, 16 * MB, 300 * MB};
  for (size_t s = 0; s < COUNT(sizes); s++) {
    long before = faults();
    for (int i = 0; i < 200; i++) {
      char* p = malloc(sizes[s]);
      *p = 1;
      free(i % 2 ? p : realloc(p, 100));
    }
    CHECKF(faults() - before < 200L * 12, "%ld faults for %zu bytes", faults() - before, sizes[s]);
  }
}

static void a_filled_buffer_passes_its_pages_on(void) {
  for (size_t size = MB; size <= 4 * MB; size *= 4) {
    for (int i = 0; i < 4; i++) free(alloc_filled(size, 1));
    long before = faults();
    for (int i = 0; i < 20; i++) free(alloc_filled(size, 1));
    CHECKF(faults() - before < (long)(20 * size / PAGE / 4), "%ld faults", faults() - before);
  }
}

static sem_t worked;
static void* work_and_wait(void* seed) {
  uint32_t state = (uint32_t)(uintptr_t)seed;
  void* held[16] = {0};
  for (int i = 0; i < 600; i++) {
    free(held[i % 16]);
    held[i % 16] = alloc_filled(16 + rnd(&state) % (16U << rnd(&state) % 12), 1);
  }
  for (int i = 0; i < 16; i++) free(held[i]);
  sem_post(&worked);
  pause();
  return NULL;
}

static long kb_for_each_idle_thread(void (*then)(void)) {
  enum { THREADS = 300 };
  long before = footprint_kb();
  sem_init(&worked, 0, 0);
  for (uintptr_t i = 0; i < THREADS; i++) {
    start_thread(work_and_wait, (void*)i);
    sem_wait(&worked);
  }
  then();
  return (footprint_kb() - before) / THREADS;
}
static void trim(void) { malloc_trim(0); }
static void nothing(void) {}

static void idle_threads_hold_little(void) {
  long kb = kb_for_each_idle_thread(nothing);
  CHECKF(kb < 400, "%ld KiB each", kb);
}

static void trim_takes_from_idle_threads(void) {
  long kb = kb_for_each_idle_thread(trim);
  CHECKF(kb < 100, "%ld KiB each", kb);
}

static void a_peak_goes_back_with_no_further_call(void) {
  long before = footprint_kb();
  free_chain(alloc_bulk(240 * MB));
  long kept = (footprint_kb() - before) / 1024;
  CHECKF(kept < 60, "%ld MiB stay", kept);
}

static void trim_frees_the_pages_between_survivors(void) {
  static char* all[32 * MB / 1000];
  long before = footprint_kb();
  for (size_t i = 0; i < COUNT(all); i++) all[i] = alloc_filled(1000, 1);
  for (size_t i = 0; i < COUNT(all); i++)
    if (i % 50) free(all[i]);
  malloc_trim(0);
  long kept = (footprint_kb() - before) / 1024;
  CHECKF(kept < 12, "%ld MiB stay", kept);
}

/* The last slots to be freed lie in every slab, and their classes stay in use. */
static void a_structure_that_was_taken_apart_serves_other_sizes(void) {
  static char* all[60000];
  uint32_t state = 1;
  for (size_t i = 0; i < COUNT(all); i++) all[i] = alloc_filled(100 + rnd(&state) % 400, 1);
  const long before = footprint_kb();
  for (size_t left = COUNT(all); left != 0; left--) {
    char** const drawn = &all[rnd(&state) % left];
    free(*drawn);
    *drawn = all[left - 1];
  }
  for (size_t i = 0; i < 16000; i++) {
    alloc_filled(1000, 1);
    free(alloc_filled(100 + rnd(&state) % 400, 1));
  }
  const long grown = (footprint_kb() - before) / 1024;
  CHECKF(grown < 8, "%ld MiB more", grown);
}

static void a_cycle_keeps_its_pages(void) {
  static char* all[16 * MB / 3000];
  long fewest = LONG_MAX;
  for (int round = 0; round < 20; round++) {
    const long before = faults();
    for (size_t i = 0; i < COUNT(all); i++) all[i] = alloc_filled(3000, 1);
    for (size_t i = 0; i < COUNT(all); i++) free(all[i]);
    if (faults() - before < fewest) fewest = faults() - before;
  }
  CHECKF(fewest < 100, "%ld faults in each round", fewest);
}

static void impossible_requests_change_nothing(void) {
  free_chain(alloc_bulk(3 * MB));
  long mapped = mapped_kb(), before = faults();
  struct mallinfo2 figures = mallinfo2();
  for (size_t size = (size_t)1 << 45; size; size *= 2)
    CHECK(!malloc(size) && !calloc(size, 1) && !memalign(size, 1) && !malloc(size | (size - 1)));
  CHECK(mallinfo2().fordblks == figures.fordblks && mapped_kb() == mapped);
  CHECKF(faults() - before < 20, "%ld faults", faults() - before);
}

static void aligned_objects_share_slabs(void) {
  for (size_t alignment = 4 * KB; alignment <= 32 * KB; alignment *= 2) {
    long before = mapping_count();
    for (int i = 0; i < 500; i++) CHECK(ALIGNED(memalign(alignment, 100), alignment));
    CHECKF(mapping_count() - before < 250, "alignment %zu", alignment);
  }
}

static pthread_barrier_t crowd;
static void* check_delay_in_a_crowd(void* unused) {
  free(malloc(1));
  pthread_barrier_wait(&crowd);
  void* seen[8];
  for (size_t i = 0; i < COUNT(seen); i++) {
    free(seen[i] = malloc(40));
    for (size_t j = 0; j < i; j++) CHECK(opaque((uintptr_t)seen[j]) != (uintptr_t)seen[i]);
  }
  pthread_barrier_wait(&crowd);
  return unused;
}

static void every_thread_of_a_crowd_has_the_delay(void) {
  static pthread_t threads[1500];
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, 256 * KB);
  pthread_barrier_init(&crowd, NULL, COUNT(threads));
  for (size_t i = 0; i < COUNT(threads); i++)
    CHECK(pthread_create(&threads[i], &small_stack, check_delay_in_a_crowd, NULL) == 0);
  for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
}

/* The kernel lists hg for a range that khugepaged may fill, and nh for one that it must not. */
static void check_huge_pages(const void* object, const char* unwanted) {
  char line[512];
  uintptr_t from = 0, to = 0, start, end;
  int found = 0;
  FILE* maps = fopen("/proc/self/smaps", "r");
  while (fgets(line, sizeof line, maps)) {
    if (sscanf(line, "%lx-%lx ", &start, &end) == 2) from = start, to = end;
    if ((uintptr_t)object - from >= to - from) continue;
    found = 1;
    CHECKF(!strstr(line, unwanted), "%s", line);
  }
  CHECK(found && fclose(maps) == 0);
}

static void khugepaged_is_kept_off_slabs(void) {
  char* last = NULL;
  for (size_t i = 0; i < 40 * MB / 400; i++) last = alloc_filled(400, 1);
  check_huge_pages(last, " hg");
}

static void without_huge_pages(void) {
  for (int i = 0; i < 4; i++) free(alloc_filled(8 * MB, 1));
  check_huge_pages(alloc_filled(8 * MB, 1), "THPeligible:           1");
  alloc_bulk(90 * MB);
  CHECK(proc_value("/proc/self/smaps_rollup", "\nAnonHugePages:") == 0);
}

static void limit_address_space(void) {
  if (restarted()) return;
  set_limit(RLIMIT_AS, 400 * MB);
  restart();
}

static void limited_space_serves_one_size_after_another(void) {
  limit_address_space();
  static const size_t sizes[] = {100 * KB, 200 * MB, 20 * KB, MB};
  static void* held[250 * MB / (20 * KB)];
  for (size_t s = 0; s < COUNT(sizes); s++) {
    size_t count = 250 * MB / sizes[s];
    for (size_t i = 0; i < count; i++) CHECKF((held[i] = malloc(sizes[s])), "%zu bytes", sizes[s]);
    for (size_t i = 0; i < count; i++) free(held[i]);
  }
}

static void limited_space_lets_realloc_use_most_of_it(void) {
  limit_address_space();
  char* p = NULL;
  for (size_t size = MB; size <= 320 * MB; size += MB)
    CHECKF((p = realloc(p, size)), "realloc failed at %zu MiB", size / MB);
}

MAIN(CASE(barely_used_blocks_take_no_memory), CASE(a_barely_used_buffer_takes_few_faults),
     CASE(a_filled_buffer_passes_its_pages_on), CASE(idle_threads_hold_little),
     CASE(trim_takes_from_idle_threads), CASE(a_peak_goes_back_with_no_further_call),
     CASE(trim_frees_the_pages_between_survivors), CASE(impossible_requests_change_nothing),
     CASE(a_structure_that_was_taken_apart_serves_other_sizes), CASE(a_cycle_keeps_its_pages),
     CASE(aligned_objects_share_slabs), CASE(every_thread_of_a_crowd_has_the_delay),
     CASE(khugepaged_is_kept_off_slabs), CASE(without_huge_pages),
     CASE(limited_space_serves_one_size_after_another),
     CASE(limited_space_lets_realloc_use_most_of_it))
