// Steps of a fatal report that may crash, because the loader's data lives in the damaged heap or a
// sandbox traps a system call.
#pragma once

#include <csignal>

namespace sticky::report {

constexpr int kCrashSignals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS};

// Takes over those signals for the rest of the process's short life. Any other
// thread that gets one sleeps. If this one gets one outside a step, it dies by `last_signal`.
void begin_attempts(int last_signal);

// Gives the signals back to the handlers that they had.
void end_attempts();

// Runs a step up to its end or its crash. Without begin_attempts it is a plain call.
void attempt(void (*step)(void* context), void* context);

template <typename Step>
void attempt(Step step) {
  attempt([](void* context) { (*static_cast<Step*>(context))(); }, &step);
}

// Gives up the step that this thread is in, if it is in one.
void abandon_attempt();

}  // namespace sticky::report
