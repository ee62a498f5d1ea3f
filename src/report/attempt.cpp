#include "report/attempt.h"

#include <csetjmp>
#include <iterator>

#include "os/process.h"
#include "report/kernel_action.h"

namespace sticky::report {
namespace {

struct Attempts {
  int process;
  int thread;
  int last_signal;
  jmp_buf* escape;
  KernelAction replaced[std::size(kCrashSignals)];
};
constinit Attempts attempts{};

// A vfork child that reported has left its state in its parent's memory.
bool is_attempting_thread() { return attempts.thread != 0 && attempts.thread == os::thread_id(); }

STICKY_SIGNAL_HANDLER void on_crash(int signal, siginfo_t* /*info*/, void* /*context*/) {
  if (attempts.process != os::process_id()) os::die_by(signal);  // forked meanwhile
  if (!is_attempting_thread()) {
    const int never = 0;
    for (;;) os::sys(SYS_futex, &never, 0, 0, 0);
  }
  abandon_attempt();
  // A sandbox that traps the calls by which we die would bring us here for ever.
  if (signal == SIGSYS) os::sys(SYS_exit_group, 128 + attempts.last_signal);
  os::die_by(attempts.last_signal);
}

}  // namespace

void begin_attempts(int last_signal) {
  attempts = {.process = os::process_id(), .thread = os::thread_id(), .last_signal = last_signal};
  // No SA_ONSTACK: the alternate stack may hold the context of the fault that is being reported.
  KernelAction action{.handler = reinterpret_cast<uintptr_t>(&on_crash),
                      .flags = SA_SIGINFO | SA_NODEFER};
  for (size_t i = 0; i < std::size(kCrashSignals); i++) {
    if (attempts.replaced[i].read(kCrashSignals[i])) action.install(kCrashSignals[i]);
  }
}

void end_attempts() {
  for (size_t i = 0; i < std::size(kCrashSignals); i++)
    attempts.replaced[i].install(kCrashSignals[i]);
}

void attempt(void (*step)(void*), void* context) {
  if (!is_attempting_thread()) return step(context);
  jmp_buf escape;
  if (_setjmp(escape) == 0) {
    store_relaxed(attempts.escape, &escape);
    step(context);
  }
  store_relaxed(attempts.escape, nullptr);
}

void abandon_attempt() {
  jmp_buf* const escape = load_relaxed(attempts.escape);
  if (escape != nullptr && is_attempting_thread()) _longjmp(*escape, 1);
}

}  // namespace sticky::report
