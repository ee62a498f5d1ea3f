// What fork needs of the heap.
#pragma once

#include "os/compiler.h"

namespace sticky::heap {

// Stops every other thread at its next slow path.
void lock_all();
// Gives up after a while, holding none.
[[nodiscard]] bool try_lock_all();
void unlock_all();
// In the child, whether or not it has the locks. Its next allocations come from new random places.
void forget_other_threads();

// alias, under those locks: copies the pages in use to `backing`, from tag::alias::map_backing.
void copy_heap_to(uintptr_t backing);
// The same without the locks, for a signal handler whose own thread holds one. It is slower.
void copy_window_to(uintptr_t backing);
// alias, in the child: makes that copy the heap.
[[nodiscard]] bool adopt_copy(uintptr_t backing);

}  // namespace sticky::heap
