/* Programs that lock their memory, read all of it, or shut themselves into a sandbox. */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "compat/common.h"

static void* end_if_memory_fills(void* unused) {
  for (;; usleep(2000)) CHECK(proc_value("/proc/self/status", "VmRSS:") < (long)(GB / KB));
  return unused;
}

static void lock_all_memory(void) {
  start_thread(end_if_memory_fills, NULL);
  CHECKF(mlockall(MCL_CURRENT | MCL_FUTURE) == 0, "mlockall failed, errno %d", errno);
}

static void mlockall_takes_little(void) {
  char* block = alloc_filled(MB, 7);
  lock_all_memory();
  alloc_churn(1, 5000);
  CHECK(proc_value("/proc/self/smaps_rollup", "\nLocked:") >= 1024);
  pid_t child = must_fork();
  CHECK(all_bytes(block, 7, MB));
  if (child == 0) _exit(0);
  reap(child);
}

MAIN(CASE(mlockall_takes_little))
