// Bins. A bin is one size class in one lane, and a lane is a partition of the ordinary domain or a
// whole other domain. Slots of different bins never share a slab.
#pragma once

#include <algorithm>

#include "heap/map/span.h"
#include "heap/roots.h"

namespace sticky::heap {

using BinId = size_t;
constexpr size_t kBinsPerLane = 128;
static_assert(kClassCount <= kBinsPerLane);

constexpr unsigned kPartitionBits = 2;
constexpr size_t kMaxLanes = (size_t{1} << kPartitionBits) + kMaxDomains - 1;

inline size_t lane_count() { return roots.partitions + roots.settings.domain_count - 1; }

// Two callers share a partition one time in four, whatever their addresses.
STICKY_INLINE size_t partition_of(uintptr_t caller) {
  return ((caller * roots.partition_keys[0]) + roots.partition_keys[1]) >> (64 - kPartitionBits);
}

STICKY_INLINE size_t lane_for(Domain domain, uintptr_t caller) {
  return domain == kOrdinaryDomain ? partition_of(caller) : roots.partitions - 1 + domain;
}

constexpr BinId bin_of(size_t lane, SizeClass size_class) {
  return (lane * kBinsPerLane) + size_class;
}
constexpr SizeClass class_of(BinId bin) { return bin % kBinsPerLane; }
inline Domain domain_of(BinId bin) {
  return std::max(bin / kBinsPerLane + 1, roots.partitions) - roots.partitions;
}

// A slot outside its slab's free set, in one word.
class Slot {
 public:
  Slot() = default;
  Slot(const Span& slab, size_t index) : bits_((address_of(&slab) << 16) + index) {}

  [[nodiscard]] Slab& slab() const { return *pointer_to<Slab>(bits_ >> 16); }
  [[nodiscard]] size_t index() const { return static_cast<uint16_t>(bits_); }

 private:
  uint64_t bits_;
};

// How a thread keeps the slots of one class.
struct BinShape {
  uint8_t batch;     // the most that are made ready at once
  uint8_t capacity;  // for freed ones
  uint8_t delay;     // a freed slot waits for so many later ones
  uint8_t choice;    // and is then drawn from at least so many
  uint32_t offset;   // of the bin's head in its lane
};

constexpr size_t kBinHeadSize = 16;
constexpr size_t kLargestBatch = 32;
constexpr size_t kLargestCapacity = 64;

// The last entry only says where the next lane begins.
inline constexpr std::array<BinShape, kClassCount + 1> kBinShapes = [] {
  std::array<BinShape, kClassCount + 1> shapes{};
  size_t end = 0;
  for (size_t i = 0; i < kClassCount; i++) {
    const auto slots = [i](size_t bytes, size_t least, size_t most) {
      return static_cast<uint8_t>(std::clamp(bytes / kSlotSizes[i], least, most));
    };
    BinShape& shape = shapes[i];
    shape = {kLargestBatch, kLargestCapacity, 8, slots(4 * kKiB, 16, kLargestBatch), 0};
    if (i >= kSmallClassCount) {
      shape = {slots(17 * kKiB, 1, 16), slots(256 * kKiB, 6, 40), slots(17 * kKiB, 1, 8),
               slots(17 * kKiB, 2, 16), 0};
    }
    shape.offset = end + (shape.batch * sizeof(Slot));
    end = shape.offset + kBinHeadSize + (shape.capacity * sizeof(Slot));
  }
  shapes[kClassCount].offset = align_up(end, 64);
  return shapes;
}();
constexpr size_t kLaneBytes = kBinShapes[kClassCount].offset;

constexpr size_t offset_of(BinId bin) {
  return (bin / kBinsPerLane * kLaneBytes) + kBinShapes[class_of(bin)].offset;
}

}  // namespace sticky::heap
