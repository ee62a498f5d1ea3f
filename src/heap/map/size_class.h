// Size classes: every multiple of 16 up to 512, then nine for each doubling. The first of the nine
// is just above the power of two, so that a buffer of that size and its redzone fit closely.
#pragma once

#include <array>
#include <bit>

#include "os/compiler.h"

namespace sticky::heap {

using SizeClass = uint8_t;

constexpr size_t kSmallClassCount = 32;
constexpr size_t kLargestSmallSlot = 16 * kSmallClassCount;
constexpr size_t kLargestSlot = 256 * kKiB;
constexpr size_t kClassesPerDoubling = 9;
constexpr size_t kSnugExtra = 32;
constexpr size_t kClassCount =
    kSmallClassCount + (kClassesPerDoubling * std::countr_zero(kLargestSlot / kLargestSmallSlot));

inline constexpr std::array<uint32_t, kClassCount> kSlotSizes = [] {
  std::array<uint32_t, kClassCount> sizes{};
  size_t next = 0;
  for (uint32_t size = 16; size <= kLargestSmallSlot; size += 16) sizes[next++] = size;
  for (uint32_t power = kLargestSmallSlot; power < kLargestSlot; power *= 2) {
    sizes[next++] = power + kSnugExtra;
    for (uint32_t eighths = 1; eighths <= 8; eighths++)
      sizes[next++] = power + (power / 8 * eighths);
  }
  return sizes;
}();

// The smallest class with `bytes` of room, for 1 to kLargestSlot.
constexpr SizeClass class_for(size_t bytes) {
  if (bytes <= kLargestSmallSlot) return static_cast<SizeClass>((bytes - 1) / 16);
  const size_t log = std::bit_width(bytes - 1) - 1;
  const size_t above = bytes - (size_t{1} << log);
  const size_t step = above <= kSnugExtra ? 0 : ((above - 1) >> (log - 3)) + 1;
  const size_t doublings = log - std::countr_zero(kLargestSmallSlot);
  return static_cast<SizeClass>(kSmallClassCount + (doublings * kClassesPerDoubling) + step);
}

// Division by a slot size, exact while offset * size is below 2^42.
constexpr unsigned kReciprocalShift = 42;
constexpr uint64_t reciprocal_of(size_t slot_size) {
  return ((uint64_t{1} << kReciprocalShift) + slot_size - 1) / slot_size;
}
constexpr size_t divide(size_t offset, uint64_t reciprocal) {
  return (offset * reciprocal) >> kReciprocalShift;
}

}  // namespace sticky::heap
