// Watchpoints. Ranges keep the program's tag. Functions that return int give 0 or an errno value.
// All but the two handlers run under the lock of access.cpp.
#pragma once

#include <csignal>

#include "access/watch_table.h"
#include "heap/object.h"

namespace sticky::access::watches {

int add(Range range, const heap::Object& object, WatchCallback* callback, void* context);
int remove(Range range);

bool any_in(const heap::Object& object);
void drop(const heap::Object& object);

void resume_in_child();

bool handle_fault(siginfo_t& info, ucontext_t& context);
bool handle_trap(const siginfo_t& info, ucontext_t& context);

}  // namespace sticky::access::watches
