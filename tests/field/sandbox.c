/* Programs that shut themselves in, and die at a system call that glibc's malloc does not make. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#include "compat/common.h"

#define READ(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define WHEN(value, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), RETURN(verdict)
#define ALLOW(name) WHEN(SYS_##name, SECCOMP_RET_ALLOW)

static void name_the_call(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)context;
  CHECKF(0, "system call %d", info->si_syscall);
}

static int (*set_control)(int, ...) = prctl;

static void install(struct sock_filter* code, unsigned short length) {
  sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = name_the_call, .sa_flags = SA_SIGINFO}, 0);
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(set_control(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, code}) == 0);
}

static void work_under_filter(unsigned other_advice) {
  /* The clock is here for machines whose vDSO cannot read it. */
  struct sock_filter code[] = {
      READ(nr),
      ALLOW(brk),
      ALLOW(mmap),
      ALLOW(munmap),
      ALLOW(mremap),
      ALLOW(mprotect),
      ALLOW(futex),
      ALLOW(clock_gettime),
      ALLOW(write),
      ALLOW(exit_group),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 1, 0),
      RETURN(SECCOMP_RET_TRAP),
      READ(args[2]),
      WHEN(MADV_DONTNEED, SECCOMP_RET_ALLOW),
      RETURN(other_advice),
  };
  free(malloc(1));
  install(code, COUNT(code));
  for (int i = 0; i < 300000; i++) free(malloc(40));
  alloc_churn(1, 20000);
  free_chain(alloc_bulk(60 * MB));
  char* growing = NULL;
  for (size_t size = 1; size < 20 * MB; size *= 2) {
    CHECK(growing = realloc(growing, size));
    memset(growing, 1, size);
  }
  free(growing);
  free(aligned_alloc(MB, MB));
  CHECK(malloc(opaque(SIZE_MAX / 4)) == NULL);
  malloc_trim(0);
}

static void any_advice(void) { work_under_filter(SECCOMP_RET_ALLOW); }

static void listed_advice(void) { work_under_filter(SECCOMP_RET_TRAP); }

static void unnoticed_advice(void) {
  CHECK(set_control = dlsym(dlopen("libc.so.6", RTLD_NOW), "prctl"));
  listed_advice();
}

/* As under gVisor. */
static void no_holes_in_shared_memory(void) {
  struct sock_filter code[] = {
      READ(nr),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 1, 0),
      RETURN(SECCOMP_RET_ALLOW),
      READ(args[2]),
      WHEN(MADV_REMOVE, SECCOMP_RET_ERRNO | ENOSYS),
      RETURN(SECCOMP_RET_ALLOW),
  };
  if (restarted()) return alloc_churn(1, 2000);
  install(code, COUNT(code));
  restart();
}

MAIN(CASE(any_advice), CASE(listed_advice), CASE(unnoticed_advice), CASE(no_holes_in_shared_memory))
