// When memory is purged. There is no thread for it: the program's own calls do it, a step at a
// time. heap.h has tick() and trim(). The callers hold no lock but the shared cache's turn.
#pragma once

#include "heap/threads/registry.h"

namespace sticky::heap {

void do_what_is_due();

// For the slow paths, after they have taken or returned memory.
STICKY_INLINE void catch_up() {
  if (STICKY_UNLIKELY(pages().spare.is_due() ||
                      pages().spare.growth() >= load_relaxed(registry().next_round_at))) {
    do_what_is_due();
  }
}

// Empties the quarantines of slots, and the caches as far as other threads allow.
void return_waiting_slots();

// What the heap can give up for a request that was refused, in the order in which it does.
enum class Sacrifice : uint8_t {
  spare_memory,  // which costs only time
  protections,   // the quarantines, and the binding of addresses to their sizes
};
// False, with nothing changed, if that could not be enough.
bool make_room(size_t bytes, Sacrifice sacrifice);

}  // namespace sticky::heap
