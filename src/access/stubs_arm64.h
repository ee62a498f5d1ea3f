// Copies of instructions that run with tag checks off. A stub ends in a fault on its own guard
// page, which needs no register and no second kind of signal. Stubs do not depend on where the
// original is, and are kept for good.
#pragma once

#include "access/range_map.h"

namespace sticky::access::arm64 {

// How many instructions have to run together from `code` on. That is one, except for a
// load-exclusive with its store-exclusive in reach: a signal between them would fail the store
// every time. The three of a bulk operation are one access.
size_t sequence_length(const uint32_t* code);

// The stub for the sequence at `code`, or an empty range. Under the watch table's lock.
Range stub_for(const uint32_t* code);

// For a fault at `pc` in a stub: true if that is an exit, and then `offset` says how many bytes
// from the original the program goes on.
bool is_exit(uintptr_t pc, int32_t& offset);

// How far into the original an instruction of a stub is.
size_t original_offset(Range stub, uintptr_t pc);

}  // namespace sticky::access::arm64
