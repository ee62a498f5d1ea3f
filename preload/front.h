// Calls that are built on malloc, where another malloc stands in front of ours. That one may add a
// header, or have a heap of its own, so they go through it as the C++ runtime's operators would.
#pragma once

#include "runtime/base_heap.h"
#include "runtime/startup.h"

namespace sticky::preload::front {

STICKY_INLINE bool exists() { return runtime::ensure_started() && runtime::base_heap.has_front; }

void* allocate(const heap::Request& request);
void release(void* block);

// What does the work of this one of jemalloc's functions, or null if ours can.
void* stand_in_for(const char* name);

}  // namespace sticky::preload::front
