/* Makes the seccomp call that its first argument names, and says whether the library has counted a
 * filter. The second argument is the offset of that count in the library. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "libc/expect.h"

int main(int argc, char** argv) {
  struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  struct sock_fprog filter = {1, &allow}, empty = {0, &allow};
  Dl_info library;
  EXPECT(argc == 3 && dladdr(dlsym(RTLD_DEFAULT, "sticky_version"), &library));
  const volatile int* count = (int*)((char*)library.dli_fbase + strtoul(argv[2], NULL, 16));
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
#define ON(name, outcome) \
  if (strcmp(argv[1], name) == 0) EXPECT(outcome)
  ON("prctl", prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  ON("strict", prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
  ON("raw-prctl", syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  ON("seccomp", syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
  ON("listener",
     syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter) > 0);
  ON("probe", syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == -1 && errno == EFAULT);
  ON("refused", prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &empty) == -1 && errno == EINVAL);
  EXPECT(write(1, *count != 0 ? "y" : "n", 1) == 1);
  return syscall(SYS_exit, 0);
}
