// The memory of relocated stack objects. A thread's region for a size class is a list of chunks.
#pragma once

#include <span>

#include "heap/object.h"
#include "os/guard.h"
#include "runtime/compiled/abi.h"

namespace sticky::runtime {

// The slots of one size class that are handed out in the same way: see slots.h.
struct Pool {
  unsigned size_class;
  bool rests = false;

  bool operator==(const Pool&) const = default;
};

// In a row: this header and the table of slots, a guard, the slots' memory, and another guard.
// Tags and guard bytes are laid when it is made, and never again.
struct Chunk {
  heap::Region region;  // first, so that a lookup finds the chunk from it
  Chunk* next;
  size_t mapped;
  uintptr_t memory;  // untagged
  size_t count;
  Pool pool;
  size_t turn;  // of the next slot to try, if they rest
  os::Guard guards[2];
  // In the first chunk of a thread that has ended: its free lists, and the next such thread's.
  abi::StackSlot* parked_slots[abi::kClassCount];
  Chunk* next_parked;

  [[nodiscard]] std::span<abi::StackSlot> slots() const {
    return {pointer_to<abi::StackSlot>(address_of(this + 1)), count};
  }
};

// With at least `count` slots, none of them on a list. Null if there is no memory.
Chunk* create_chunk(Pool pool, size_t count);
void destroy_chunk(Chunk& chunk);

// The object that is in a slot, or was there last.
report::Subject subject_in(const abi::StackSlot& slot);

inline bool is_in_use(const abi::StackSlot& slot) {
  return (load_relaxed(slot.link) & abi::StackSlot::kInUse) != 0;
}

}  // namespace sticky::runtime
