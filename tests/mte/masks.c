/* Programs that block or ignore SIGSEGV. Those named stray_* then make a bad access. */
#include <setjmp.h>

#include "support/child.h"

static sigset_t only_segv(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGSEGV);
  return set;
}

static void change(int how) {
  sigset_t set = only_segv();
  CHECK(sigprocmask(how, &set, NULL) == 0);
}

static void* is_blocked(void* unused) {
  sigset_t set;
  CHECK(pthread_sigmask(SIG_BLOCK, NULL, &set) == 0);
  return sigismember(&set, SIGSEGV) ? &saved_argv : unused;
}

static void* stray(void* unused) {
  write_byte(alloc_filled(64, 1) + opaque(64));
  getppid();
  _exit(0);
  return unused;
}

static void stray_while_blocked(void) {
  change(SIG_BLOCK);
  stray(NULL);
}

static void stray_in_a_thread_that_inherits_a_full_mask(void) {
  sigset_t all;
  sigfillset(&all);
  CHECK(pthread_sigmask(SIG_SETMASK, &all, NULL) == 0);
  pthread_join(start_thread(stray, NULL), NULL);
}

static void stray_while_ignored(void) {
  signal(SIGSEGV, SIG_IGN);
  stray(NULL);
}

static void stray_while_blocked_since_exec(void) {
  sigset_t set = only_segv();
  if (!restarted()) syscall(SYS_rt_sigprocmask, SIG_BLOCK, &set, NULL, 8), restart();
  CHECK(is_blocked(NULL));
  stray(NULL);
}

static void the_mask_reads_back(void) {
  static sigjmp_buf unblocked;
  void* in_thread = NULL;
  if (sigsetjmp(unblocked, 1) == 0) {
    change(SIG_BLOCK);
    pthread_join(start_thread(is_blocked, NULL), &in_thread);
    CHECK(is_blocked(NULL) && in_thread);
    change(SIG_UNBLOCK);
    CHECK(!is_blocked(NULL));
    change(SIG_SETMASK);
    siglongjmp(unblocked, 1);
  }
  CHECK(!is_blocked(NULL));
  sigset_t set = only_segv();
  errno = 0;
  CHECK(pthread_sigmask(-1, &set, NULL) == EINVAL && errno == 0);
  CHECK(sigprocmask(-1, &set, NULL) == -1 && errno == EINVAL);
}

static volatile int arrived;
static void count(int signal) { arrived += signal == SIGSEGV; }

static void a_sent_signal_waits(void) {
  sigset_t set = only_segv(), pending, none;
  int taken = 0;
  change(SIG_BLOCK);
  kill(getpid(), SIGSEGV);
  CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGSEGV));
  CHECK(sigwait(&set, &taken) == 0 && taken == SIGSEGV);

  signal(SIGSEGV, count);
  change(SIG_SETMASK);
  raise(SIGSEGV);
  CHECK(arrived == 0);
  change(SIG_UNBLOCK);
  CHECK(arrived == 1);

  change(SIG_BLOCK);
  raise(SIGSEGV);
  sigemptyset(&none);
  sigsuspend(&none);
  CHECK(arrived == 2);
}

static void a_sent_signal_is_ignored(void) {
  signal(SIGSEGV, SIG_IGN);
  CHECK(raise(SIGSEGV) == 0 && signal(SIGSEGV, SIG_DFL) == SIG_IGN);
}

MAIN(CASE(stray_while_blocked), CASE(stray_in_a_thread_that_inherits_a_full_mask),
     CASE(stray_while_ignored), CASE(stray_while_blocked_since_exec), CASE(the_mask_reads_back),
     CASE(a_sent_signal_waits), CASE(a_sent_signal_is_ignored))
