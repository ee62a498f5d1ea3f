// When spare memory goes back to the system. There is no thread for it: calls of the allocator do
// it, a step at a time. heap.h has tick() and trim().
#pragma once

#include "heap/space/space.h"
#include "heap/threads/registry.h"

namespace sticky::heap {

STICKY_INLINE bool has_grown() {
  return load_relaxed(space().growth) != load_relaxed(registry().growth_made_up);
}

// Purges as much spare memory as was taken fresh, so that the peak does not rise without need.
// The caller holds no lock but the shared cache's turn.
void make_up_for_growth();

// Empties the quarantines, and the caches as far as other threads allow.
void return_waiting_slots();

// For a request of `bytes` that has failed: gives up what the heap holds in reserve, and with
// `caches` what the threads do. False, with nothing changed, if that could not be enough.
bool make_room(size_t bytes, bool caches);

}  // namespace sticky::heap
