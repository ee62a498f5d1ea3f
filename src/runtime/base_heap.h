// The other allocator. It serves all that is not isolated in mode=targeted, where our own heap
// serves until it is found. It serves everything in mode=off, and where the heap must be left to
// it.
#pragma once

#include <bit>

#include "heap/heap.h"
#include "os/libc.h"

namespace sticky::runtime {

// `malloc` is set last, and is null while there is no base.
struct BaseHeap : os::MallocCalls {
  void (*collect)(bool);  // mimalloc's only
  // mimalloc aligns blocks of up to 8 bytes to 8 only, and glibc's programs may count on 16.
  size_t least_size;
  bool (*holds)(const void*);  // mimalloc's only; it may overlook a huge block
  bool serves_all;
  bool has_front;  // another malloc stands in front of ours, whether or not there is a base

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

// Makes that the base.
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
