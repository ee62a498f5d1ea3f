// Standing in front of the program's signal handlers without its knowing.
//
// The kernel is given the program's own mask and flags, with one of a row of entry points as the
// handler. Each entry point stands for one handler of the program's, for ever. So the kernel holds
// all the state that changes: there is no lock to take, and a vfork child cannot disturb its
// parent.
#pragma once

#include "os/compiler.h"

namespace sticky::runtime {

// The part of a signal's action that we change.
struct Disposition {
  uintptr_t handler;
  uint32_t flags;
};

bool is_hidden(int signal);
// What the kernel gets when the program asks for `wanted`.
Disposition hide(Disposition wanted);
// What the program is told when the kernel has `installed`.
Disposition reveal(Disposition installed);
// Puts us in front of whatever the kernel now has for a hidden signal.
bool adopt(int signal);

// Ends the process by `signal` as its handler returns, so that a core shows the interrupted code.
void die_on_return(int signal, void* context);

}  // namespace sticky::runtime
