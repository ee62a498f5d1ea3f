// The map from any address to its span, in two levels.
#pragma once

#include "heap/map/span.h"

namespace sticky::heap {

// Only bits 16 to 47 count, so an MTE tag makes no difference; all views of `alias` share leaves.
constexpr unsigned kLeafShift = 32;
struct alignas(os::kMaxPageSize) MapRoot {
  Span** leaves[size_t{1} << 16];
};
// Read-only but for the moments in which a leaf is added.
extern STICKY_HIDDEN MapRoot map_root;

// Null if the address is not ours. Lock-free: a span with a live object in it stays put, and
// descriptors are never anything but descriptors.
STICKY_INLINE Span* span_at(uintptr_t pointer) {
  Span** const leaf = load_acquire(map_root.leaves[static_cast<uint16_t>(pointer >> kLeafShift)]);
  if (STICKY_UNLIKELY(leaf == nullptr)) return nullptr;
  return load_acquire(leaf[static_cast<uint32_t>(pointer) >> kUnitShift]);
}

// What the inner units of free address space point to, if it is mapped and if it is not.
Span* vacant_span(bool mapped = true);

// Whether the heap has only a claim on this address of a span, and no mapping there.
bool is_claim(const Span& span, uintptr_t address);

// Guards the root, and the descriptors of regions. A signal handler may add a region, so a thread
// can come here again while it is inside, and then goes on without the lock.
class MapLocked {
 public:
  MapLocked();
  ~MapLocked();
  MapLocked(const MapLocked&) = delete;
  MapLocked& operator=(const MapLocked&) = delete;

  const bool interrupting;
};
// The descriptors that regions have or had. One is in use while the map leads to it.
const RegionSpan* first_region();
// In a forked child, where its holder is gone. It guards nothing that a fork could leave torn.
void reset_map_lock();

// The caller owns the range in these two.

// Makes room for the entries of a range.
[[nodiscard]] bool prepare_map(uintptr_t start, size_t size);
void set_map(uintptr_t start, size_t size, Span* span);

}  // namespace sticky::heap
