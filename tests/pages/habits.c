/* Things that programs may do because glibc's malloc takes no lock in a single thread, reads no
 * clock and gives the kernel only one kind of advice. */
#include "pages/pages.h"

static char* held[48];

static void free_held(void) {
  for (size_t i = 0; i < COUNT(held); i++) free(held[i]);
}

static void leave(void) {
  alarm(10);
  exit(0);
}

static void leave_on_signal(int signal) { (void)signal, leave(); }

static void leave_at_a_system_call(int round, int step) {
  if (step == 0) prepare_to_trap_calls(leave);
  if (step == round) calls_are_trapped = 1;
  if (step == round + 300) exit(0);
}

static void leave_on_a_timer(int round, int step) {
  if (step != 0) return;
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGTERM};
  timer_t timer = NULL;
  CHECK(signal(SIGTERM, leave_on_signal) != SIG_ERR);
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  CHECK(timer_settime(timer, 0, &(struct itimerspec){{0}, {0, 300000 + (round * 37000)}}, NULL) ==
        0);
}

/* exit in a handler may find the heap half changed and crash, as on glibc. It must not hang. */
static void interrupt_work(void (*interrupt)(int, int), size_t least, size_t most) {
  for (int round = 0; round < 30; round++) {
    const pid_t child = must_fork();
    if (child != 0) {
      const int status = wait_status(child);
      CHECKF(WIFSIGNALED(status) ? WTERMSIG(status) != SIGALRM : status == 0,
             "round %d ended with wait status %#x", round, status);
      continue;
    }
    uint32_t seed = round;
    close(STDERR_FILENO);
    for (size_t i = 0; i < COUNT(held); i++) held[i] = malloc(size_between(&seed, least, most));
    CHECK(atexit(free_held) == 0);
    for (int step = 0;; step++) {
      interrupt(round, step);
      char* block = malloc(size_between(&seed, least, most));
      free(step % 2 == 0 ? block : realloc(block, size_between(&seed, least, most)));
      if (step % 16 == 15) malloc_trim(0);
    }
  }
}

static void exit_amid_large_blocks(void) { interrupt_work(leave_at_a_system_call, 256 * KB, MB); }
static void exit_amid_slabs(void) { interrupt_work(leave_at_a_system_call, 16, 200 * KB); }
static void exit_at_any_moment(void) { interrupt_work(leave_on_a_timer, 16, 600 * KB); }

static void varied_work(void) {
  for (int i = 0; i < 40; i++) free(touched(malloc(MB), MB));
  free(touched(malloc(40 * MB), 8 * MB));
  free(touched(memalign(2 * MB, 4 * MB), 4 * MB));
  free_chain(alloc_bulk(36 * MB));
  char* text = NULL;
  for (size_t size = 100; size < 10 * MB; size *= 2) text = touched(realloc(text, size), size);
  free(text);
  malloc_trim(0);
}

static void stop_the_counter(void) { CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0); }

static void no_time_stamp_counter(void) { stop_the_counter(), varied_work(); }
static void no_time_stamp_counter_in_a_child(void) { stop_the_counter(), in_child(varied_work); }

static void no_time_stamp_counter_in_a_thread(void) {
  stop_the_counter();
  CHECK(pthread_join(start_thread(churn_thread, NULL), NULL) == 0);
}

static void forbid_advice(enum installer way) {
  struct sock_filter code[] = {
      FILTER_READ(nr),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 1, 0),
      FILTER_RETURN(SECCOMP_RET_ALLOW),
      FILTER_READ(args[2]),
      FILTER_WHEN(MADV_DONTNEED, SECCOMP_RET_ALLOW),
      FILTER_RETURN(SECCOMP_RET_TRAP),
  };
  install_filter(way, code, COUNT(code));
}

static void filter_by_prctl(void) { forbid_advice(BY_PRCTL), varied_work(); }
static void filter_by_syscall(void) { forbid_advice(BY_SYSCALL_SECCOMP), varied_work(); }
static void filter_in_a_child(void) { forbid_advice(BY_SYSCALL_PRCTL), in_child(varied_work); }

static void filter_after_work(void) {
  void** earlier = alloc_bulk(24 * MB);
  forbid_advice(BY_SYSCALL_SECCOMP);
  free_chain(earlier);
  varied_work();
}

/* So many that guard pages cannot all be mappings. */
static void filter_with_many_large_blocks(void) {
  forbid_advice(BY_PRCTL);
  for (int i = 0; i < 20000; i++) must_have(malloc(260 * KB));
}

MAIN(CASE(exit_amid_large_blocks), CASE(exit_amid_slabs), CASE(exit_at_any_moment),
     CASE(no_time_stamp_counter), CASE(no_time_stamp_counter_in_a_child),
     CASE(no_time_stamp_counter_in_a_thread), CASE(filter_by_prctl), CASE(filter_by_syscall),
     CASE(filter_in_a_child), CASE(filter_after_work), CASE(filter_with_many_large_blocks))
