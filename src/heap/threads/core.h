// The instance of the slot algorithm that this process runs. Start-up picks it.
#pragma once

#include "heap/threads/registry.h"

namespace sticky::heap {

// What a call goes on to if it is for anything but a slot, if a check fails, or if the thread's
// countdown has run out. Nothing has changed by then.
using AllocateOtherwise = void*(size_t size, uintptr_t caller);
using ReleaseOtherwise = void(void* pointer, size_t size);
using ReallocateOtherwise = void*(void* pointer, size_t size, uintptr_t caller);

// The whole of the usual calls.
struct EntryPoints {
  void* (*allocate)(size_t size, uintptr_t caller, AllocateOtherwise* otherwise);
  // The second takes `size` as the caller's claim that the object has at least so many bytes.
  void (*release)(void* pointer, size_t size, ReleaseOtherwise* otherwise);
  decltype(release) release_sized;
  // Stays in the object's lane. Neither `pointer` nor `size` is 0.
  void* (*reallocate)(void* pointer, size_t size, uintptr_t caller, ReallocateOtherwise* otherwise);
};

struct Core {
  EntryPoints entry_points;
  void* (*allocate_in)(size_t size, uintptr_t caller, AllocateOtherwise* otherwise, Domain domain);

  // The same steps one by one. The last two say false if the object is not live or not whole.
  void* (*take)(Cache& cache, BinId bin, size_t size);
  bool (*give_back)(Cache& cache, Slab& slab, uintptr_t pointer);
  bool (*resize)(Slab& slab, uintptr_t pointer, size_t size);
};
extern STICKY_HIDDEN os::Sealed<Core> core;

// For the carrier and the settings in force. Each is compiled in a file of its own.
Core baseline_core();
Core avx2_core();

}  // namespace sticky::heap
