// Steps of a fatal report that may crash or hang, because the loader's data lives in the damaged
// heap or another thread holds its lock.
#pragma once

#include <csignal>

#include "os/compiler.h"

namespace sticky::report {

constexpr int kCrashSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS};

// Takes over those signals for the rest of the process's short life. Any other
// thread that gets one sleeps. If this one gets one outside a step, it dies by `last_signal`.
// Returns whether a step that hangs can be given up too.
bool guard_attempts(int last_signal);

// Gives the signals back to the handlers that they had.
void end_attempts();

// Has the kernel send the process a signal later. False if guard_attempts found that it cannot.
bool send_later(int signal, int seconds);

// Returns whether the step came to its end. Without guard_attempts it is a plain call.
bool attempt(void (*step)(void* context), void* context, int seconds);

template <typename Step>
bool attempt(Step step, int seconds = 2) {
  return attempt([](void* context) { (*static_cast<Step*>(context))(); }, &step, seconds);
}

// Gives up the step that this thread is in, if it is in one.
void abandon_attempt();

}  // namespace sticky::report
