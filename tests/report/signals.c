/* What a program sees of SIGSEGV. Every case but those named `reported_*` passes on plain libc. */
#include "support/child.h"

#include <execinfo.h>
#include <setjmp.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static char* page;
static volatile sig_atomic_t calls;
static sigset_t mask_in_handler;
static char* volatile stack_in_handler;
static void* volatile address_in_handler;

static void touch_own_page(void) {
  page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  write_byte(page + 3);
}
static void own_fault(void* unused) { touch_own_page(); }
static void sent_signal(void* unused) { raise(SIGSEGV); }
static void killed(void* unused) { kill(getpid(), SIGSEGV); }

static void repair(int signal) {
  calls++;
  stack_in_handler = __builtin_frame_address(0);
  sigprocmask(SIG_SETMASK, NULL, &mask_in_handler);
  if (page) mprotect(page, PAGE, PROT_READ | PROT_WRITE);
}
static void repair_with_info(int signal, siginfo_t* info, void* context) {
  address_in_handler = info->si_addr;
  repair(signal);
}

static struct sigaction current(void) {
  struct sigaction action;
  CHECK(sigaction(SIGSEGV, NULL, &action) == 0);
  return action;
}
static void install(void (*handler)(int), int flags) {
  CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL) ==
        0);
}
static const unsigned known_flags =
    SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | SA_RESETHAND;

static void default_action(void) {
  CHECK(current().sa_handler == SIG_DFL && (current().sa_flags & known_flags) == 0);
  CHECK(death_of(own_fault, NULL) == SIGSEGV && death_of(read_byte, NULL) == SIGSEGV);
  CHECK(death_of(read_byte, (void*)0x0012345678901234) == SIGSEGV);
  CHECK(death_of(sent_signal, NULL) == SIGSEGV && death_of(killed, NULL) == SIGSEGV);
}

static void flags_read_back(void) {
  for (unsigned flags = known_flags;; flags = (flags - 1) & known_flags) {
    install(repair, flags);
    CHECK(current().sa_handler == repair && (current().sa_flags & known_flags) == flags);
    if (flags == 0) break;
  }
  struct sigaction both = {.sa_handler = SIG_DFL};
  CHECK(sigaction(SIGSEGV, &both, &both) == 0 && both.sa_handler == repair);
  CHECK(current().sa_handler == SIG_DFL);
  CHECK(sigaction(SIGKILL, &both, NULL) == -1 && errno == EINVAL);
  CHECK(signal(SIGSEGV, SIG_ERR) == SIG_ERR && signal(9999, repair) == SIG_ERR);
}

static void mask_and_info(void) {
  struct sigaction action = {.sa_sigaction = repair_with_info, .sa_flags = SA_SIGINFO};
  sigaddset(&action.sa_mask, SIGUSR1);
  CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
  touch_own_page();
  CHECK(calls == 1 && address_in_handler == page + 3);
  CHECK(sigismember(&mask_in_handler, SIGUSR1) && sigismember(&mask_in_handler, SIGSEGV));
  CHECK(!sigismember(&mask_in_handler, SIGUSR2));
  install(repair, SA_NODEFER);
  touch_own_page();
  CHECK(calls == 2 && !sigismember(&mask_in_handler, SIGSEGV));
}

static void alternate_stack(void) {
  static char stack[64 * 1024];
  CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
  for (int wanted = 0; wanted < 2; wanted++) {
    install(repair, wanted ? SA_ONSTACK : 0);
    touch_own_page();
    CHECK(((uintptr_t)stack_in_handler - (uintptr_t)stack < sizeof stack) == wanted);
  }
}

static void reset_on_entry(void) {
  install(repair, SA_RESETHAND);
  touch_own_page();
  CHECK(calls == 1 && current().sa_handler == SIG_DFL && death_of(own_fault, NULL) == SIGSEGV);
}

static void read_past_file(void* unused) {
  opaque(*(volatile char*)mmap(NULL, PAGE, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0));
}
static void leave_on_bus_error(int signal, siginfo_t* info, void* context) {
  _exit(info->si_code == BUS_ADRERR ? 0 : 1);
}
static void bus_errors(void) {
  struct sigaction action = {.sa_sigaction = leave_on_bus_error, .sa_flags = SA_SIGINFO};
  CHECK(death_of(read_past_file, NULL) == SIGBUS);
  CHECK(sigaction(SIGBUS, &action, &action) == 0 && action.sa_handler == SIG_DFL);
  CHECK(sigaction(SIGBUS, NULL, &action) == 0 && action.sa_sigaction == leave_on_bus_error);
  read_past_file(NULL);
  CHECK(!"the read went through");
}

static int ends[2];
static void feed_pipe(int signal) { CHECK(write(ends[1], "x", 1) == 1); }
static void restarted_calls(void) {
  for (int wanted = 0; wanted < 2; wanted++) {
    CHECK(pipe(ends) == 0);
    install(feed_pipe, wanted ? SA_RESTART : 0);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGSEGV};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    struct itimerspec often = {{0, 20000000}, {0, 20000000}};
    CHECK(timer_settime(timer, 0, &often, NULL) == 0);
    /* A signal that comes between two reads interrupts neither, so there are several. */
    char byte;
    int interrupted = 0;
    for (int i = 0; i < (wanted ? 3 : 200) && !interrupted; i++) {
      interrupted = read(ends[0], &byte, 1) < 0;
    }
    CHECK(interrupted == !wanted && timer_delete(timer) == 0);
  }
}

static void is_ignored(void) {
  CHECK(current().sa_handler == SIG_IGN);
  CHECK(death_of(sent_signal, NULL) == 0 && death_of(own_fault, NULL) == SIGSEGV);
}
static void ignored_across_exec(void) {
  signal(SIGSEGV, SIG_IGN);
  is_ignored();
  execl("/proc/self/exe", "signals", "is_ignored", NULL);
  CHECK(!"exec failed");
}

static void older_calls(void) {
  CHECK(signal(SIGSEGV, repair) == SIG_DFL && (current().sa_flags & SA_RESTART));
  CHECK(siginterrupt(SIGSEGV, 1) == 0 && !(current().sa_flags & SA_RESTART));
  CHECK(sysv_signal(SIGSEGV, repair) == repair && (current().sa_flags & SA_RESETHAND));
  touch_own_page();
  CHECK(calls == 1 && sigset(SIGSEGV, repair) == SIG_DFL && sigset(SIGSEGV, SIG_HOLD) == repair);
  CHECK(sigset(SIGSEGV, SIG_DFL) == SIG_HOLD && sigignore(SIGSEGV) == 0);
  CHECK(ssignal(SIGSEGV, SIG_DFL) == SIG_IGN);
}

static void vfork_child_resets(void) {
  install(repair, 0);
  pid_t child = vfork(); /* NOLINT(bugprone-unsafe-functions): vfork is the subject */
  if (child == 0) _exit(signal(SIGSEGV, SIG_DFL) != repair);
  CHECK(wait_status(child) == 0 && current().sa_handler == repair);
  touch_own_page();
}

/* In alias mode, a new child may get its heap by a fault. */
static void* idle(void* unused) {
  for (;;) pause();
  return unused;
}
static void write_to_heap(void* unused) { write_byte(malloc(10)); }
static void fork_under_each_action(void) {
  CHECK(fopen("/dev/null", "r"));
  start_thread(idle, NULL);
  CHECK(sigaltstack(&(stack_t){.ss_sp = malloc(64 * KB), .ss_size = 64 * KB}, NULL) == 0);
  void (*const handlers[])(int) = {SIG_DFL, repair, SIG_IGN};
  for (size_t i = 0; i < COUNT(handlers); i++) {
    install(handlers[i], SA_ONSTACK);
    CHECK(death_of(write_to_heap, NULL) == 0 && current().sa_handler == handlers[i]);
  }
}

static void many_handlers(void) {
  for (uintptr_t i = 0; i < 300; i++) {
    void (*never_called)(int) = (void (*)(int))(0x10000 + 16 * i);
    install(never_called, 0);
    CHECK(current().sa_handler == never_called);
  }
  mask_and_info();
  install(SIG_DFL, 0);
  default_action();
}

static sigjmp_buf escape;
static void* caller;
static void look_back(int signal) {
  void* frames[32];
  int count = backtrace(frames, 32);
  while (count > 0 && frames[count - 1] != caller) count--;
  siglongjmp(escape, count > 0 ? 1 : 2);
}
static __attribute__((noinline)) void fault_below(void) {
  caller = __builtin_return_address(0);
  touch_own_page();
  opaque(0);
}
static void backtrace_in_handler(void) {
  signal(SIGSEGV, look_back);
  int result = sigsetjmp(escape, 1);
  if (result == 0) fault_below();
  CHECK(result == 1);
}

static void touch_guard(void) { write_byte((char*)malloc(MB) + MB); }
static void reported_after_sigaction(void) {
  mask_and_info();
  touch_guard();
}
static void reported_after_reset(void) {
  reset_on_entry();
  touch_guard();
}
static void reported_after_older_calls(void) {
  older_calls();
  touch_guard();
}

MAIN(CASE(bus_errors), CASE(default_action), CASE(flags_read_back), CASE(mask_and_info),
     CASE(alternate_stack), CASE(reset_on_entry), CASE(restarted_calls), CASE(is_ignored),
     CASE(ignored_across_exec), CASE(older_calls), CASE(vfork_child_resets),
     CASE(fork_under_each_action), CASE(many_handlers), CASE(backtrace_in_handler),
     CASE(reported_after_sigaction), CASE(reported_after_reset), CASE(reported_after_older_calls))
