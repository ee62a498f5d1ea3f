#include "report/attempt.h"

#include <csetjmp>
#include <csignal>
#include <ctime>
#include <iterator>

#include "os/process.h"
#include "report/kernel_action.h"

namespace sticky::report {
namespace {

// After so many steps have hung, no more are tried.
constexpr int kMostTimeouts = 2;
constexpr int kNoTimer = -1;

struct Guard {
  int process;
  int thread;
  int last_signal;
  int timer;
  int timeouts;
  jmp_buf* escape;
  KernelAction replaced[std::size(kCrashSignals)];
};
constinit Guard guard{};

// A vfork child that reported has left its state in its parent's memory.
bool is_guarded_thread() { return guard.thread != 0 && guard.thread == os::thread_id(); }

STICKY_SIGNAL_HANDLER void on_crash(int signal, siginfo_t* info, void* /*context*/) {
  if (guard.process != os::process_id()) os::die_by(signal);  // forked meanwhile
  if (!is_guarded_thread()) {
    const int never = 0;
    for (;;) os::sys(SYS_futex, &never, 0, 0, 0);
  }
  if (info->si_code == SI_TIMER) guard.timeouts++;
  abandon_attempt();
  // A sandbox that traps the calls by which we die would bring us here for ever.
  if (signal == SIGSYS) os::sys(SYS_exit_group, 128 + guard.last_signal);
  os::die_by(guard.last_signal);
}

// For one thread, or with 0 for any.
int create_timer(int signal, int thread) {
  // The kernel's sigevent: libcs name its members differently.
  struct Event {
    uint64_t value;
    int signal;
    int notify;
    int thread;
    int padding[11];
  };
  const Event event{
      .signal = signal, .notify = thread != 0 ? SIGEV_THREAD_ID : SIGEV_SIGNAL, .thread = thread};
  int timer = 0;
  return os::sys(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0 ? timer : kNoTimer;
}

bool set_timer(int timer, time_t seconds) {
  const itimerspec setting{.it_interval = {}, .it_value = {.tv_sec = seconds, .tv_nsec = 0}};
  return timer != kNoTimer && os::sys(SYS_timer_settime, timer, 0, &setting, 0) == 0;
}

}  // namespace

bool guard_attempts(int last_signal) {
  guard = {.process = os::process_id(),
           .thread = os::thread_id(),
           .last_signal = last_signal,
           .timer = kNoTimer};
  // No SA_ONSTACK: the alternate stack may hold the context of the fault that is being reported.
  KernelAction action{.handler = reinterpret_cast<uintptr_t>(&on_crash),
                      .flags = SA_SIGINFO | SA_NODEFER};
  bool installed = true;
  for (size_t i = 0; i < std::size(kCrashSignals); i++) {
    const int signal = kCrashSignals[i];
    installed = guard.replaced[i].read(signal) && action.install(signal) && installed;
  }
  if (installed) attempt([] { guard.timer = create_timer(SIGSEGV, guard.thread); });
  return guard.timer != kNoTimer;
}

void end_attempts() {
  for (size_t i = 0; i < std::size(kCrashSignals); i++) guard.replaced[i].install(kCrashSignals[i]);
}

bool send_later(int signal, int seconds) {
  return guard.timer != kNoTimer && set_timer(create_timer(signal, 0), seconds);
}

bool attempt(void (*step)(void*), void* context, int seconds) {
  if (!is_guarded_thread()) {
    step(context);
    return true;
  }
  if (guard.timeouts >= kMostTimeouts) return false;
  jmp_buf escape;
  volatile bool finished = false;
  if (_setjmp(escape) == 0) {
    store_relaxed(guard.escape, &escape);
    set_timer(guard.timer, seconds);
    step(context);
    finished = true;
  }
  set_timer(guard.timer, 0);
  store_relaxed(guard.escape, nullptr);
  return finished;
}

void abandon_attempt() {
  jmp_buf* const escape = load_relaxed(guard.escape);
  if (escape == nullptr || !is_guarded_thread()) return;
  store_relaxed(guard.escape, nullptr);
  _longjmp(*escape, 1);
}

}  // namespace sticky::report
