/* Mistakes made by programs that treat their descriptors and signals as daemons do. */
#include "compat/common.h"

#include <fcntl.h>
#include <setjmp.h>

static char* volatile object;

static __attribute__((noinline)) void double_free(void) {
  object = malloc(40);
  free(object);
  free(object); /* THE SECOND FREE */
  opaque(0);
}

static void guard_write(void) {
  object = malloc(MB);
  object[MB] = 0;
}

static void mistake(void) { (getenv("FAULT") ? guard_write : double_free)(); }

static void goes_on(void) {
  const int lowest = dup(0);
  close(lowest);
  double_free();
  CHECK(dup(0) == lowest && wait(NULL) == -1 && errno == ECHILD);
  const pid_t child = must_fork();
  if (child == 0) exit(0);
  reap(child);
  printf("buffered");
  exit(0);
}

static void reopen_stderr(int flags) {
  close(2);
  CHECK(open(getenv("FILE"), O_WRONLY | O_CREAT | flags, 0600) == 2);
  double_free();
}
static void stderr_is_data(void) { reopen_stderr(0); }
static void stderr_is_log(void) { reopen_stderr(O_APPEND); }

static void as_nobody(void) {
  CHECK(setuid(65534) == 0);
  mistake();
}

#define THRICE(step) step, step, step
#define FIVE_TIMES(step) step, step, step, step, step
static void sixty_mistakes(void) {
  object = malloc(40);
  free(object);
  FIVE_TIMES(THRICE((free(object), free(object), free(object), free(object))));
  opaque(0);
}

static sigjmp_buf before;
static void (*then)(void);
static void collect(int signal, siginfo_t* info, void* context) {
  CHECK(context != NULL && (signal == SIGABRT || info->si_addr == object + MB));
  free(malloc(100));
  dprintf(2, "collector got %d\n", signal);
  then();
}
static void crash_with_collector(void (*action)(void)) {
  const struct sigaction handler = {.sa_sigaction = collect, .sa_flags = SA_SIGINFO};
  then = action;
  CHECK(sigaction(SIGABRT, &handler, NULL) == 0 && sigaction(SIGSEGV, &handler, NULL) == 0);
  if (sigsetjmp(before, 1) == 0) mistake();
}
static void nothing(void) {}
static void jump_out(void) { siglongjmp(before, 1); }
static void collector_returns(void) { crash_with_collector(nothing); }
static void collector_jumps_and_exits(void) {
  crash_with_collector(jump_out);
  exit(0);
}
static void collector_jumps_and_stays(void) {
  crash_with_collector(jump_out);
  for (;;) pause();
}
static void collector_jumps_and_hides(void) {
  sigset_t all;
  crash_with_collector(jump_out);
  sigfillset(&all);
  for (;;) sigsuspend(&all);
}

MAIN(CASE(mistake), CASE(goes_on), CASE(stderr_is_data), CASE(stderr_is_log), CASE(as_nobody),
     CASE(sixty_mistakes), CASE(collector_returns), CASE(collector_jumps_and_exits),
     CASE(collector_jumps_and_stays), CASE(collector_jumps_and_hides))
