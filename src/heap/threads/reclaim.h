// When memory is purged. There is no thread for it: the program's own calls do it, a step at a
// time. heap.h has tick() and trim(). The callers hold no lock but the shared cache's turn.
#pragma once

#include "heap/threads/registry.h"

namespace sticky::heap {

void do_what_is_due();

// sweep/ has these. A sweep that is due begins once the heap has to grow, or if memory is `wanted`
// back.
[[nodiscard]] bool start_sweep();
void advance_sweep(bool wanted);
// A whole sweep at once.
void sweep_now();
// For want of memory: ends every wait for a sweep.
void release_unswept();
void add_sweep_statistics(Statistics& total);

// For the slow paths, around their taking or returning memory.
STICKY_INLINE void catch_up() {
  const Pages& all = pages();
  if (STICKY_UNLIKELY(roots.settings.sweep) && all.pace() >= load_relaxed(all.sweep_is_due_at))
    advance_sweep(false);
  if (STICKY_UNLIKELY(all.spare.is_due() ||
                      all.spare.growth() >= load_relaxed(registry().next_round_at))) {
    do_what_is_due();
  }
}

// Checks the freed slots that are still in a bin or a quarantine.
void check_cached_slots();
// Empties the quarantines of slots, and the caches as far as other threads allow.
void return_waiting_slots();

// What the heap can give up for a request that was refused, in the order in which it does.
enum class Sacrifice : uint8_t {
  spare_memory,  // which costs only time
  protections,   // the quarantines, and the binding of addresses to their sizes
  sweep,         // the wait of what is still pointed at
};
// False, with nothing changed, if that could not be enough.
bool make_room(size_t bytes, Sacrifice sacrifice);

}  // namespace sticky::heap
