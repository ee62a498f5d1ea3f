// Explaining a check that has failed: which guard or wipe was written to, and whose fault that was.
// Under on_error=log the damage is repaired, so that the check passes the next time.
#pragma once

#include "heap/map/span.h"

namespace sticky::heap {

// The object that a slot has, or had last.
Object describe(const Slab& slab, size_t index);

STICKY_COLD void report_write(report::Kind kind, const Object& object, uintptr_t damaged,
                              const char* call);

// Whether the guards on both sides of an object with this slack hold.
bool guards_are_whole(const Slab& slab, size_t index, size_t slack);
// A live object. Says nothing if its guards hold.
STICKY_COLD void report_damaged_guards(const Slab& slab, size_t index, const char* call);
// A free slot, which `pointer` reaches.
STICKY_COLD void report_damaged_slot(const Slab& slab, size_t index, uintptr_t pointer,
                                     const char* call = "malloc");
// Another thread has freed the object since the caller found it live.
STICKY_COLD void report_racing_free(Object object, const char* call);

}  // namespace sticky::heap
