// Byte permissions: what is shared, what is granted, and the checks. Ranges are untagged. Functions
// that return int give 0 or an errno value, and run under the lock of access.cpp.
#pragma once

#include "access/range_map.h"

namespace sticky::access {

enum class Permission : uint8_t { none, read, read_write };

// A thread may make a nested entry from anywhere, and leaves in the way that it came.
enum class Entry : uint8_t { outermost, nested };

namespace permissions {

int share(Range range);
int unshare(Range range);
int grant(unsigned compartment, Range range, Permission permission);
bool any_shared(Range range);

// These two take whole objects.
void drop(Range object);
void move(Range object, uintptr_t to);

// Gives a compartment its view, if it has none yet.
int prepare(unsigned compartment);
// These need no lock. enter gives EAGAIN for a compartment that is not prepared.
int enter(unsigned compartment, Entry entry);
int leave(Entry entry);

// Reports, and returns false, if this thread may not make the access.
bool check(uintptr_t pointer, size_t size, bool is_write, const char* call);

// mte: true if the fault was a compiled check's probe, which the thread is to step over.
bool handle_probe_fault(uintptr_t probe, const void* context);

}  // namespace permissions
}  // namespace sticky::access
