// The `alias` carrier: one piece of shared memory mapped once for each tag, and its shadow.
// Addresses are untagged unless they are called pointers.
#pragma once

#include "os/libc.h"
#include "tag/carrier.h"

namespace sticky::tag::alias {

// Maps the views and the shadow. Returns null, or what could not be had.
const char* start();

// Memory for a whole heap, that is known to allow further views; or 0.
uintptr_t map_backing();
// Makes the window show `backing`, which it then unmaps.
[[nodiscard]] bool install_views(uintptr_t backing);
// False in a child that fork has left without them.
bool views_exist();

// Gives a range's pages and shadow back to the system. Both read as zero afterwards.
void release_pages(uintptr_t start, size_t size);
// Turns 2 MiB at `start`, of the window or of a backing, into one huge page if the kernel will.
void make_huge_page(uintptr_t start);

STICKY_INLINE uint8_t* shadow_of(uintptr_t pointer) {
  return roots.shadow + ((pointer % kAliasSize) / kGranule);
}

// For the granule in which an object of `size` bytes ends, or that follows it.
constexpr uint8_t last_shadow_byte(unsigned tag, size_t size) {
  return size % kGranule == 0 ? 0 : tag | ((kGranule - (size % kGranule)) << 4);
}

// Marks `size` bytes at an aligned pointer as live under its tag. Only compiled checks read the
// shadow, so a process that started without any leaves it at 0 and untouched.
void shade(uintptr_t pointer, size_t size);
void unshade(uintptr_t pointer, size_t size);

// The same for an object of up to 512 bytes, with no call.
STICKY_INLINE void shade_small(uintptr_t pointer, size_t granules, unsigned tag) {
  uint8_t* const shadow = shadow_of(pointer);
  const uint64_t word = tag * uint64_t{0x0101010101010101};
  const auto ends = [&](size_t inset, size_t width) __attribute__((always_inline)) {
    __builtin_memcpy(shadow + inset, &word, width);
    __builtin_memcpy(shadow + granules - inset - width, &word, width);
  };
  if (granules >= 8) {
    ends(0, 8);
    if (granules > 16) ends(8, 8);
  } else if (granules >= 4) {
    ends(0, 4);
  } else if (granules != 0) {
    shadow[0] = shadow[granules / 2] = shadow[granules - 1] = tag;
  }
}

// For an object that changes its size in place.
inline void reshade(uintptr_t pointer, size_t old_size, size_t size) {
  const size_t same = align_down(old_size < size ? old_size : size, kGranule);
  unshade(pointer + same, old_size - same);
  shade(pointer + same, size - same);
}

}  // namespace sticky::tag::alias
