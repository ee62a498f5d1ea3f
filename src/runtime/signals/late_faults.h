// Keeping SIGSEGV deliverable under asynchronous tag checks.
//
// The kernel forces a precise fault on a thread, but a late one is an ordinary signal: it waits
// while SIGSEGV is blocked, and is lost while that is ignored. So where a program blocks SIGSEGV,
// the kernel is told to block SIGSTKFLT, which Linux never raises, in its place. The kernel thus
// still holds all the state, and new threads, siglongjmp and the return from a handler carry it
// along.
#pragma once

#include <csignal>

#include "os/compiler.h"

namespace sticky::runtime {

// These take and give the first 64 signals. Without asynchronous checks they change nothing.
uint64_t hide_mask(int how, uint64_t wanted);
uint64_t reveal_mask(uint64_t installed);

// Once, when the fault handler is in place.
void expect_late_faults();

// Makes a SIGSEGV that was sent, and that the program believes blocked, wait. False for any other.
bool put_off_sent_signal(const siginfo_t& info, void* context);

}  // namespace sticky::runtime
