/* Succeeds if this kernel counts an access with a debug register, and is Linux 5.19 or later. */
#define _GNU_SOURCE
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int main(void) {
  static volatile long word;
  struct perf_event_attr event = {.type = PERF_TYPE_BREAKPOINT,
                                  .size = sizeof event,
                                  .bp_type = HW_BREAKPOINT_W,
                                  .bp_addr = (long)&word,
                                  .bp_len = sizeof word,
                                  .exclude_kernel = 1,
                                  .exclude_hv = 1};
  const int file = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
  word = 1;
  long hits = 0;
  struct utsname system;
  return read(file, &hits, sizeof hits) < 0 || hits != 1 || uname(&system) != 0 ||
         strverscmp(system.release, "5.19") < 0;
}
