// The handler of SIGSEGV and SIGBUS, which the program does not see.
#pragma once

namespace sticky::runtime {

// Once, during start-up, so without malloc or the loader. Not called in mode=off.
void install_fault_handler();

// A program's SIG_IGN is handed to the kernel, since only that survives exec. Between these two
// calls, which nest, our handler stands in for it.
void hold_fault_handler();
void release_fault_handler();

// Whether the program has begun its crash report: a fault has reached a handler for one use only.
bool is_crashing();

// For watches: holds the fault handler for good and, on x86-64, hides a SIGTRAP handler as well.
bool install_trap_handler();

}  // namespace sticky::runtime
