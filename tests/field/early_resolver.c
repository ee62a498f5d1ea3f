/* A library whose IFUNC resolver makes system calls, before the loader has relocated a preload. */
#define _GNU_SOURCE
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int works(void) { return 0; }

static int (*choose(void))(void) {
  return syscall(SYS_getpid) > 0 && prctl(PR_GET_DUMPABLE) == 1 ? works : NULL;
}
static int chosen(void) __attribute__((ifunc("choose")));

__attribute__((constructor)) static void start(void) { chosen(); }
