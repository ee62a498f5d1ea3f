/* Programs that lock their memory, or read all of it. */
#define _GNU_SOURCE
#include "compat/common.h"

static void* end_if_memory_fills(void* unused) {
  for (;; usleep(2000)) CHECK(proc_value("/proc/self/status", "VmRSS:") < (long)(GB / KB));
  return unused;
}

static void mlockall_takes_little(void) {
  char* block = alloc_filled(MB, 7);
  start_thread(end_if_memory_fills, NULL);
  CHECKF(mlockall(MCL_CURRENT | MCL_FUTURE) == 0, "mlockall failed, errno %d", errno);
  alloc_churn(1, 5000);
  CHECK(proc_value("/proc/self/smaps_rollup", "\nLocked:") >= 1024);
  pid_t child = must_fork();
  CHECK(all_bytes(block, 7, MB));
  if (child == 0) _exit(0);
  reap(child);
}

/* The limit counts addresses, used or not, and does not hold for root. */
static void mlockall_under_the_usual_limit(void) {
  set_limit(RLIMIT_MEMLOCK, 8 * MB);
  CHECK(setuid(65534) == 0);
  CHECKF(mlockall(MCL_CURRENT | MCL_FUTURE) == 0, "mlockall failed, errno %d", errno);
  for (int i = 0; i < 1000; i++) alloc_filled(1000, 1);
}

static long page_faults(void) {
  struct rusage usage;
  CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
  return usage.ru_minflt;
}

static long resident_kb(void) { return proc_value("/proc/self/smaps_rollup", "\nRss:"); }

static void real_time_loop_takes_no_faults(void) {
  CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
  CHECK(mallopt(M_TRIM_THRESHOLD, -1) && mallopt(M_MMAP_MAX, 0));
  free(alloc_filled(96 * MB, 1));
  const long before = page_faults();
  for (size_t round = 0; round < 40; round++) free(alloc_filled((1 + round % 8) * MB, 2));
  free(alloc_filled(80 * MB, 3));
  CHECKF(page_faults() - before < 100, "%ld page faults", page_faults() - before);
  /* Small blocks come from the reserve too. Only the heap's own tables have to grow. */
  alloc_churn(1, 20000);
  for (size_t size = 16; size < 200 * KB; size += size / 4)
    CHECK(all_bytes(calloc(size, 1), 0, size));
  CHECKF(page_faults() - before < 1000, "%ld page faults", page_faults() - before);
}

static void memory_is_kept_on_request_only(void) {
  CHECK(mallopt(M_TRIM_THRESHOLD, -1) && mallopt(M_MMAP_MAX, 0));
  free(alloc_filled(96 * MB, 1));
  CHECK(resident_kb() > 96 * 1024);
  CHECK(mallopt(M_TRIM_THRESHOLD, 128 * KB) && mallopt(M_MMAP_MAX, 65536));
  malloc_trim(0);
  free(alloc_filled(128 * MB, 1));
  CHECKF(resident_kb() < 48 * 1024, "%ld KiB stay", resident_kb());
}

/* The kernel reads for us, so that a hole gives an error and not a signal. */
static void read_if_writable(const char* line, void* pipe_ends) {
  const int* ends = pipe_ends;
  char *end, byte;
  uintptr_t from = strtoul(line, &end, 16), to = strtoul(end + 1, &end, 16);
  if (strncmp(end, " rw-p", 5) != 0 || to - from > GB) return;
  for (; from < to; from += PAGE) {
    CHECKF(syscall(SYS_write, ends[1], from, 1) == 1, "a hole at %#lx in %s", from, line);
    CHECK(read(ends[0], &byte, 1) == 1);
  }
}

/* As gcore and Redis's crash report count on. */
static void writable_mappings_have_no_holes(void) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  for (int i = 0; i < 200000; i++) free(malloc(40));
  for (int i = 0; i < 200; i++) CHECK(malloc(300 * KB));
  alloc_bulk(12 * MB);
  alloc_churn(1, 5000);
  each_mapping(read_if_writable, ends);
}

/* In alias, all blocks share 128 GiB of addresses. */
static void large_blocks_leave_room_for_small(void) {
  for (size_t size = GB; size >= MB; size /= 32) {
    for (int i = 0; i < 130 && malloc(size); i++) continue;
  }
  for (int i = 0; i < 20000; i++) alloc_filled(16 + i % 2000, 1);
}

MAIN(CASE(mlockall_takes_little), CASE(mlockall_under_the_usual_limit),
     CASE(real_time_loop_takes_no_faults), CASE(memory_is_kept_on_request_only),
     CASE(writable_mappings_have_no_holes), CASE(large_blocks_leave_room_for_small))
