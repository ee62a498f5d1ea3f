// The other allocator. It serves all that is not isolated in mode=targeted, where our own heap
// serves until it is found. It serves everything in mode=off, and behind another malloc.
#pragma once

#include <bit>

#include "heap/heap.h"
#include "os/sealed.h"

namespace sticky::runtime {

struct BaseHeap {
  void* (*malloc)(size_t);  // set last; null while there is no base
  void* (*calloc)(size_t, size_t);
  void* (*memalign)(size_t, size_t);
  void* (*realloc)(void*, size_t);
  void (*free)(void*);
  size_t (*usable_size)(const void*);
  void (*collect)(bool);  // mimalloc's only
  // mimalloc aligns blocks of up to 8 bytes to 8 only, and glibc's programs may count on 16.
  size_t least_size;
  bool (*holds)(const void*);  // mimalloc's only; it may overlook a huge block
  bool serves_all;

  [[nodiscard]] size_t size_for_realloc(size_t size) const {
    // mimalloc copies a large block whenever it grows, so that is made to happen in few steps.
    const bool in_steps = collect != nullptr && size > kMiB / 4 && size < SIZE_MAX / 2;
    return in_steps ? align_up(size, std::bit_floor(size) / 8) : size_for(size);
  }
  [[nodiscard]] size_t size_for(size_t size) const { return size < least_size ? least_size : size; }
};
extern STICKY_HIDDEN os::Sealed<BaseHeap> base_heap;

STICKY_INLINE bool has_base_heap() { return load_acquire(base_heap.malloc) != nullptr; }

// Whether the heap is left wholly to the allocator that the program would have without us.
STICKY_INLINE bool leaves_heap() { return base_heap.serves_all; }

// Makes that the base, for the calls that are built on malloc. malloc itself and its kin must go on
// to the functions that ours hide, since the base may be a wrapper that calls ours.
void leave_heap();
// mimalloc if it can be loaded, else libc's malloc. Needs the loader.
void use_fastest_base();

// The functions that own a pointer that is not ours, or false if nobody's malloc made it.
bool find_foreign_heap(const void* pointer, BaseHeap& heap);

void* allocate_from(const BaseHeap& heap, const heap::Request& request);

// As heap::trim and heap::statistics, with the base heap as far as it tells.
bool trim_all_heaps();
heap::Statistics statistics_of_all_heaps();

}  // namespace sticky::runtime
