// Arenas hold the slabs that have free slots, and move slots to and from thread caches in batches.
#pragma once

#include <span>

#include "heap/slabs/slab_pool.h"
#include "os/random.h"

namespace sticky::heap {

// Threads share these in turn. Each has half-used slabs of its own, so a small machine uses fewer.
constexpr size_t kArenaCount = 16;

// `strict`: freed slots on their way back to their slabs, oldest first.
struct Quarantine {
  Slot* slots;
  size_t oldest;
  size_t count;
  size_t bytes;
};

struct alignas(64) Arena {
  Lock lock;
  size_t slots_out;  // live, cached or in quarantine
  size_t bytes_out;
  size_t slots_waiting;  // the part of those two that waits for a sweep
  size_t bytes_waiting;
  SpanList<Slab>* open_slabs;  // of each bin
  SpareSpans<Slab> loose;      // in use, and given slots back since they were last purged
  Quarantine quarantines[2];   // small slots, and the others, which would soon push those out
};

struct Slabs {
  uint16_t forks;   // that this process has come through, plus one
  uint64_t period;  // of the clock
  size_t arena_count;
  SlabPool pool;
  Arena arenas[kArenaCount];
};
STICKY_INLINE Slabs& slabs() { return *roots.slabs; }

[[nodiscard]] bool start_arenas();

// Fills `slots`, and returns how many it had memory for. They follow each other in memory, from a
// random place on.
size_t take_slots(Arena& arena, BinId bin, os::Random& random, std::span<Slot> slots);
// Returns slots, which may belong to any arena, to their slabs.
void return_slots(std::span<const Slot> slots);
// The same for slots of one class that were just freed. Under `strict` they wait in `arena` first,
// and then for a sweep if there is one.
void retire_slots(Arena& arena, std::span<const Slot> slots);
void empty_quarantines(Arena& arena);
void check_quarantines(Arena& arena, const char* call);
// Ends the wait of the slots that are still candidates after a sweep. True if that was all.
bool free_candidates(Slab& slab);
// For a sparse slot that a sweep retains, perhaps for ever: all but its first and last page go.
void purge_waiting_slot(Slab& slab, size_t index);

// Purges the pages between the objects of slabs: with `all`, in every slab that may have such, and
// else in a few that are mostly free and have long been idle. True if there are more of those.
bool purge_loose_slabs(bool all);
// For want of memory: unmaps such pages in every slab.
void unmap_between_objects();

}  // namespace sticky::heap
