// One slab: its shape, its metadata, and the first use of its memory.
#pragma once

#include "heap/slabs/bin.h"
#include "os/random.h"
#include "tag/plan.h"

namespace sticky::heap {

struct Geometry {
  size_t size;        // of the whole span
  size_t first_slot;  // its offset
  size_t slot_count;
};

// Slots are aligned to the largest power of two that divides their size, up to this.
constexpr size_t kLargestSlotAlignment = 32 * kKiB;

// Slots up to this size are filled from end to end, and gain from huge pages. Larger ones often go
// mostly untouched.
constexpr size_t kLargestDenseSlot = 10 * kKiB;
constexpr bool is_sparse(size_t slot_size) { return slot_size > kLargestDenseSlot; }

// With N neighbours, N slots' worth of untagged memory lies at either end, and the slots near it
// never have tag 0. So the guarantee holds whatever the next slab is.
Geometry geometry_of(size_t slot_size, const tag::Plan& plan);

// A slot's place in the tag plan. Starting at 1 keeps tag 0 away from the front.
constexpr size_t place_in_plan(size_t index) { return index + 1; }

STICKY_INLINE uintptr_t pointer_to_slot(const Slab& slab, size_t index) {
  return slab.tags == nullptr ? slab.slot(index)
                              : tag::with_tag(slab.slot(index), load_relaxed(slab.tags[index]));
}

STICKY_INLINE bool has_bit(const uint64_t* bits, size_t index) {
  return ((bits[index / 64] >> (index % 64)) & 1) != 0;
}

// The pointer by which the heap reads and writes a slot.
STICKY_INLINE uintptr_t reach_slot(const Slab& slab, size_t index) {
  return slab.memory_tags == nullptr ? slab.slot(index) : pointer_to_slot(slab, index);
}

// What realloc grows in small steps gets room for more of them. From this size on, it may have a
// busy block in place of a slot.
constexpr size_t kLeastBusyGrowth = 64 * kKiB;
constexpr size_t with_room(size_t bytes, bool in_steps) {
  const bool gains = in_steps && bytes > kLargestSmallSlot;
  return std::min(bytes + (gains ? std::min(bytes / 2, kSlackLimit / 2 - 64) : 0), kLargestSlot);
}

// Whether realloc leaves an object in its slot. Shrinking does while that wastes little.
STICKY_INLINE bool may_stay(size_t slot_size, size_t old_size, size_t size) {
  const size_t room = slot_size - roots.redzone;
  return size <= room &&
         (size >= old_size ||
          (room - size < std::max(tag::kGranule, slot_size / 4) && slot_size - size < kSlackLimit));
}

// Counts the objects whose free and realloc must pass through the runtime. Under the page lock.
void add_pins(Slab& slab, int count);

// These two are called under the page lock. Creation fails only for want of metadata.
Slab* create_slab(const Extent& extent, BinId bin);
void delete_slab(Slab& slab);

// The rest is for whoever holds the slab's arena, or the page lock if it is in none.

// Gives blank slots their guards, wipe and tags, and makes them free.
void prepare_slots(Slab& slab, size_t from, size_t to);
// Reports a freed slot if it was written to.
void check_slot(const Slab& slab, size_t index, const char* call);
// The same for those that `bits` names among the 64 of one word. Returns how many those are.
size_t check_slots(const Slab& slab, size_t word, uint64_t bits, const char* call);
// The same for all of a range that are in no cache.
void check_free_slots(const Slab& slab, size_t from, size_t to);
// The same, and then makes them blank, so that their memory may go.
void blank_slots(Slab& slab, size_t from, size_t to);
// Takes blank slots out of use for as long as the slab lasts.
void lose_slots(Slab& slab, size_t from, size_t to);
// Makes all of an empty slab blank.
void blank_slab(Slab& slab);

// mte and alias: moves a slab to a generation in which this slot has none of the `avoided` tags, if
// there is one. Returns the slot's tag in it.
unsigned change_generation(Slab& slab, size_t index, unsigned avoided, os::Random& random);
// mte and alias: gives a slot another tag, and returns the pointer that now works.
uintptr_t retag_slot(Slab& slab, size_t index, unsigned tag);

}  // namespace sticky::heap
