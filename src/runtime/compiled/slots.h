// Each thread's supply of slots for relocated stack objects.
//
// Most slots are kept on lists, and the one that came back last goes out first. Those of
// -fsticky=lifetime rest instead: they are on no list and go out in turn, so that a stale pointer
// finds its slot empty for as long as possible.
#pragma once

#include "runtime/compiled/abi.h"

extern "C" STICKY_EXPORT STICKY_TLS
    sticky::runtime::abi::StackSlot* __sticky_free_slots[sticky::runtime::abi::kClassCount];

namespace sticky::runtime {

// Makes this thread's list of a class non-empty, or reports that the stack is exhausted.
void refill_slots(unsigned size_class);

// A resting slot whose turn it is, marked as in use but with no witness yet.
abi::StackSlot& take_rested_slot(unsigned size_class);

// For a resting slot. Out of scope, its object is all guard bytes and has no room.
void set_in_scope(abi::StackSlot& slot, bool in_scope);

// Ends the object in a slot, and puts the slot on this thread's list or to rest.
void give_back(abi::StackSlot& slot);

// Releases the isolated objects of calls that were deeper than `level` on this thread's own stack.
void release_isolated_below(uintptr_t level);

[[noreturn]] void report_exhausted(const char* note);

// Arranges for the slots of a thread that ends to go to a later one.
void watch_thread_exits();

}  // namespace sticky::runtime
