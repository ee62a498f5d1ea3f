// Facts about this process. Nothing here allocates, and all of it works before any constructor.
#pragma once

#include "os/compiler.h"

namespace sticky::os {

// The value of an environment variable, or null. Always null in a set-uid program.
const char* environment(const char* name);

// In a set-uid program, takes our variables out of the environment, so that they do not reach a
// helper that it starts with its privileges but without that mark.
void drop_untrusted_settings();

int process_id();
int thread_id();

// That this process may run on; 0 if that cannot be told.
size_t cpu_count();

// Whether the program has confined itself with seccomp, or is just about to. Its filter may kill it
// for any system call that glibc's malloc would not make. A filter from before exec does not count.
bool is_sandboxed();
// To be called ahead of a call that installs a filter, and after it if it has failed.
void before_sandbox();
void sandbox_was_refused();

// A monotonic clock with a resolution of a few milliseconds.
uint64_t coarse_milliseconds();

// Blocks the signals whose bits are set (bit 0 is signal 1), and returns the mask that was in
// force.
uint64_t set_signal_mask(uint64_t mask);
uint64_t signal_mask();

// Dies by `signal` with its default action, whatever the program has installed or blocked.
[[noreturn]] void die_by(int signal);

}  // namespace sticky::os
