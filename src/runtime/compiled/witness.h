// Telling from the ordinary stack whether the function that took a slot is still running.
#pragma once

#include "access/range_map.h"
#include "runtime/compiled/abi.h"

namespace sticky::runtime {

inline uintptr_t witness_in(uintptr_t link) {
  return link & ~(abi::StackSlot::kInUse | abi::StackSlot::kChained);
}

// True only if the function is certainly gone: its frame has been overwritten or unmapped.
bool is_abandoned(const abi::StackSlot& slot, uintptr_t link);

// The readable pages on both sides of an address. Any stack that holds it lies within them.
// Takes a system call for each page, and stops at `enough` bytes.
access::Range readable_range(uintptr_t address, size_t enough);

// Whether `address` is on the stack that this thread was started on.
bool is_on_own_stack(uintptr_t address);

}  // namespace sticky::runtime
