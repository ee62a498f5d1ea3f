// Arenas hold the slabs that have free slots, and move slots to and from thread caches in batches.
#pragma once

#include <span>

#include "heap/slabs/slab_pool.h"
#include "os/lock.h"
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
  os::Lock lock;
  size_t slots_out;  // live, cached or in quarantine
  size_t bytes_out;
  SpanList<Slab>* open_slabs;  // of each bin
  Quarantine quarantines[2];   // small slots, and the others, which would soon push those out
};

struct Slabs {
  uint16_t forks;  // that this process has come through, plus one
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
// The same for slots of one class that were just freed. Under `strict` they wait in `arena` first.
void retire_slots(Arena& arena, std::span<const Slot> slots);
void empty_quarantines(Arena& arena);

// Calls `visit` with each slab that has both free slots and others, under its arena's lock.
template <typename Visit>
void each_open_slab(Visit visit) {
  for (Arena& arena : slabs().arenas) {
    const os::Locked locked(arena.lock);
    for (BinId bin = 0; arena.slots_out != 0 && bin < lane_count() * kBinsPerLane; bin++)
      arena.open_slabs[bin].for_each(visit);
  }
}

}  // namespace sticky::heap
