// Each thread's free slots. A bin has a few that are ready, and those that were freed:
//
//   | ready ... -> | head | freed: oldest ... newest -> |
//
// malloc takes the next ready slot and free appends one, both without a lock. When the ready ones
// run out, new ones are drawn at random from the freed that have waited long enough, or else come
// from the slabs. The freed ones are under the cache's lock, but for that appending. So any thread
// can take them from one that has gone idle. It can take the ready ones too, unless they are small:
// only for those would an atomic instruction show. Threads in a crowd pay for it all the same,
// since their ready slots would add up.
#pragma once

#include <utility>

#include "heap/slabs/arena.h"

namespace sticky::heap {

// Valid when zeroed.
struct alignas(8) Bin {
  int32_t next;   // the next ready slot, counted back from this head; 0 if there is none
  uint8_t first;  // the freed ones are from here to `end`
  uint8_t end;
  uint8_t limit;     // of `end`
  uint8_t batch;     // that the slabs were last asked for; it doubles with use
  uint8_t waited;    // allocations since the last free
  uint8_t seen_end;  // `end` when that was last counted
  bool idle;         // nothing has been freed or drawn since its surplus was last returned

  STICKY_INLINE Slot* ready_end() { return reinterpret_cast<Slot*>(this); }
  STICKY_INLINE Slot* freed() { return reinterpret_cast<Slot*>(this + 1); }

  STICKY_INLINE bool pop(Slot& slot, bool contested) {
    int32_t place = load_relaxed(next);
    if (STICKY_UNLIKELY(place == 0)) return false;
    slot = ready_end()[place];
    if (!contested) store_relaxed(next, place + 1);
    return !contested || __atomic_compare_exchange_n(&next, &place, place + 1, false,
                                                     __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  }
};
static_assert(sizeof(Bin) == kBinHeadSize);

// Its bins follow it.
struct alignas(64) Cache {
  Lock lock;
  os::Random random;
  Arena* arena;
  ptrdiff_t until_review;  // so many more bytes may be freed in slots that are not small
  uint64_t aged_ms;        // when its bins were last found idle or not
  uint64_t used[kMaxLanes * kBinsPerLane / 64];  // a bit for each bin that may have slots
  uint16_t forks;                                // Slabs::forks when its ready slots were drawn
  bool in_crowd;  // its thread came when there were many, and takes no short form of malloc

  Cache* next;        // of all caches
  Cache* next_alike;  // of the spare ones, or of those whose owners hash alike
  const void* owner;  // its thread's ThreadState

  STICKY_INLINE Bin& bin_at(size_t offset) {
    return *pointer_to<Bin>(address_of(this + 1) + offset);
  }
  STICKY_INLINE Bin& bin(BinId id) { return bin_at(offset_of(id)); }

  template <typename Visit>
  void each_used_bin(Visit visit) {
    for (size_t word = 0; word < lane_count() * kBinsPerLane / 64; word++) {
      for (uint64_t bits = used[word]; bits != 0; bits &= bits - 1) {
        const BinId id = (word * 64) + std::countr_zero(bits);
        visit(id, bin(id));
      }
    }
  }
};

// These are for the cache's own thread.

// For a bin with no ready slot. False if memory is exhausted, or the heap was interrupted.
bool refill(Cache& cache, BinId id);
// For a bin that has no room for a freed slot. False if the heap was interrupted.
bool make_way(Cache& cache, BinId id);
// Keeps the bytes in slots that are not small within the thread's share.
void review(Cache& cache, BinId newest);
// After fork, since the parent and the siblings have the same ones.
void forget_ready_slots(Cache& cache);

// These two are called under the cache's lock. `own` says that its thread is the caller.

void drain(Cache& cache, bool own);
// Returns all but the freed slots that are still to wait, and those too if their bin is idle.
void return_surplus(Cache& cache, bool own, uint64_t now_ms);

}  // namespace sticky::heap
