// How this CPU traps accesses to watched memory and then lets one through: trap_x86.cpp uses page
// protection and single steps, trap_arm64.cpp tags and a copy of the instruction. Addresses keep
// the program's tag. Asynchronous signals are blocked for all of a step.
#pragma once

#include <ucontext.h>

#include <csignal>

#include "access/touch.h"
#include "heap/object.h"

namespace sticky::access::trap {

// Whether traps work in the mode in force.
bool is_supported();
// The smallest range that can be armed.
size_t unit();

// Ranges are whole units of `object`. These three run under the table's lock.
[[nodiscard]] bool arm(Range range, const heap::Object& object);
void disarm(Range range);
// Lets the interrupted instruction, which faulted at `address`, run once. False if it cannot.
[[nodiscard]] bool begin_step(ucontext_t& context, uintptr_t address);

// The address, if this is the kind of fault that armed memory gives; else 0.
uintptr_t address_of_fault(const siginfo_t& info);
// The whole units in one of which the cause of that fault lies.
Range units_of_fault(uintptr_t address, const ucontext_t& context);
// What the interrupted instruction touches. False if that includes memory which it could not have
// touched without any watch; `info` then points there.
bool find_touches(siginfo_t& info, const ucontext_t& context, Touches& touches);

// For a debug register's trap, which comes after the access: what that has touched, given that it
// includes some of `piece`. `pc` is set to the instruction, or else to the last byte of it.
Range touched_before(const ucontext_t& context, Range piece, uintptr_t& pc);

// First for every SIGSEGV and SIGTRAP. True if the signal was part of this thread's step, and the
// thread can resume.
bool continue_step(const siginfo_t& info, ucontext_t& context);

// Around callbacks, where the CPU can do it for one thread: whether armed memory faults.
void enable_for_thread(bool enabled);

}  // namespace sticky::access::trap
