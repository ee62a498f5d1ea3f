// The bytes around a fenced object.
//
//   open   | zero | guard bytes | pad | the object | pad | guard bytes | zero |
//
// Mostly the guard bytes reach from the object to the guard pages. Only a busy block that is larger
// than its object, or one with room to grow, has zeroes beyond them.
#pragma once

#include "heap/map/span.h"

namespace sticky::heap {

// The object with its pads and its guard bytes.
Extent guarded_block(const Fenced& object);

void lay_guards(Fenced& object);
void lay_rear_guard(const Fenced& object);
// Whether they hold. With a `call`, damage is reported and repaired.
bool check_guards(const Fenced& object, const char* call);
bool check_rear_guard(const Fenced& object, const char* call);
// Reports a write to a range that should be zero, as a `kind` of fault with `subject`, and undoes
// it.
void expect_zero(const Extent& range, report::Kind kind, const Object& subject, const char* call);

// Logs an overflow, an underflow, a stale use or a second free, the first time that it shows one.
STICKY_COLD void log_tolerated(const Fenced& object, report::Fault fault);

}  // namespace sticky::heap
