// Deciding whether a signal is about memory that we protect.
#pragma once

#include <csignal>

namespace sticky::runtime {

// True if the signal was ours, and its handler should return. The thread then resumes, or the
// process ends after a report.
bool handle_own_signal(int signal, siginfo_t* info, void* context);

// Whether the instruction that raised this signal will raise it again when it is resumed.
bool is_precise_fault(const siginfo_t& info);

}  // namespace sticky::runtime
