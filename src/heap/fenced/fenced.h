// Objects with pages of their own, between guard pages. The rest of their first and last page holds
// guard bytes.
#pragma once

#include "heap/space/span.h"

namespace sticky::heap {

Object describe(const Fenced& object);

void* allocate_fenced(const Request& request);
void release_fenced(Fenced& object, report::StackId stack);
// With `stretch`, the span takes the addresses behind it if it must.
bool resize_fenced(Fenced& object, size_t size, bool stretch);
void* regrow_fenced(Fenced& object, const Request& request);
uintptr_t retag_fenced(Fenced& object, unsigned tag);

// Logs an overflow, an underflow, a stale use or a second free, the first time that it shows one.
STICKY_COLD void log_tolerated(const Fenced& object, report::Fault fault);

void lay_rear_guard(const Fenced& object);
// Whether the guard bytes of a live object hold. With a `call`, damage is reported and repaired.
bool check_guards(const Fenced& object, const char* call);

}  // namespace sticky::heap
