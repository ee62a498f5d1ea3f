/* What the tests of pages share: addresses, counters, and ways to meet the heap in mid-call. */
#pragma once

#include "compat/common.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/prctl.h>

struct range {
  char* start;
  size_t size;
};

static inline struct range whole_pages_of(const void* block, size_t size) {
  const uintptr_t first = ((uintptr_t)block + PAGE - 1) & -PAGE;
  return (struct range){(char*)first, (((uintptr_t)block + size) & -PAGE) - first};
}

static inline bool has_option(const char* setting) {
  const char* options = getenv("STICKYMALLOC_OPTIONS");
  return options != NULL && strstr(options, setting) != NULL;
}

/* The memory that a pointer names, whatever its tag. */
static inline uintptr_t place_of(const void* p) {
  static uintptr_t mask;
  if (mask == 0) mask = ~((0xffUL << 56) | (has_option("mode=alias") ? 15UL << 37 : 0));
  return opaque((uintptr_t)p) & mask;
}

static inline bool overlap(uintptr_t a, size_t a_size, uintptr_t b, size_t b_size) {
  return a < b + b_size && b < a + a_size;
}

static inline char* must_have(void* block) {
  CHECKF(block != NULL && block != MAP_FAILED, "out of memory, errno %d", errno);
  return block;
}

static inline char* map_pages(size_t size, int protection) {
  return must_have(
      mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

/* Writes one byte to each page. */
static inline char* touched(void* block, size_t size) {
  volatile char* bytes = must_have(block);
  for (size_t at = 0; at < size; at += 4 * KB) bytes[at] = 1;
  return block;
}

static inline size_t size_between(uint32_t* seed, size_t least, size_t most) {
  return least + (rnd(seed) % (most - least + 1));
}

static inline long page_faults(void) {
  struct rusage usage;
  CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
  return usage.ru_minflt + usage.ru_majflt;
}

static inline size_t memory_in_use(void) {
  return KB * proc_value("/proc/self/smaps_rollup", "\nPss:");
}

static inline size_t addresses_in_use(void) {
  return KB * proc_value("/proc/self/status", "VmSize:");
}

/* From here on, every block of 128 KiB or more is unmapped when it is freed, by glibc too. */
static inline void fix_mmap_threshold(void) { CHECK(mallopt(M_MMAP_THRESHOLD, 128 * KB)); }

static inline void in_child(void (*action)(void)) {
  const pid_t child = must_fork();
  if (child == 0) action(), _exit(0);
  reap(child);
}

static inline void become_nobody(void) { CHECK(getuid() != 0 || setuid(65534) == 0); }

#define FILTER_READ(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FILTER_RETURN(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)
#define FILTER_WHEN(value, verdict) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), FILTER_RETURN(verdict)

enum installer { BY_PRCTL, BY_SYSCALL_SECCOMP, BY_SYSCALL_PRCTL };

static inline void name_forbidden_call(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)context;
  CHECKF(0, "the filter forbids this use of system call %d", info->si_syscall);
}

static inline void install_filter(enum installer way, struct sock_filter* code, size_t length) {
  const struct sock_fprog filter = {length, code};
  const struct sigaction action = {.sa_sigaction = name_forbidden_call, .sa_flags = SA_SIGINFO};
  CHECK(sigaction(SIGSYS, &action, NULL) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  if (way == BY_PRCTL) {
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  } else if (way == BY_SYSCALL_SECCOMP) {
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
  } else {
    CHECK(syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  }
}

#ifdef __x86_64__
/* While `calls_are_trapped` is set, this thread's next system call first clears it and runs
 * `action` in a signal handler. Unlike a seccomp filter, this is nothing that the heap adapts to.
 */
static volatile char calls_are_trapped;
static void (*before_trapped_call)(void);

static inline void on_trapped_call(int signal, siginfo_t* info, void* context) {
  enum { kLengthOfSyscall = 2 };
  (void)signal, (void)info;
  calls_are_trapped = 0;
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP] -= kLengthOfSyscall;
  if (before_trapped_call != NULL) before_trapped_call();
}

static inline void prepare_to_trap_calls(void (*action)(void)) {
  const struct sigaction handler = {.sa_sigaction = on_trapped_call, .sa_flags = SA_SIGINFO};
  before_trapped_call = action;
  CHECK(sigaction(SIGSYS, &handler, NULL) == 0);
  CHECK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &calls_are_trapped) == 0);
}
#endif

/* Frees blocks of one size until they are served without page faults. That depends on the rate, so
 * a machine that is busy with other things gets many tries. */
static inline void make_busy(size_t size) {
  for (int tries = 0;; tries++) {
    CHECKF(tries < 100, "blocks of %zu bytes keep taking page faults", size);
    const long before = page_faults();
    for (int round = 0; round < 8; round++) free(touched(malloc(size), size));
    if (page_faults() == before) return;
  }
}
