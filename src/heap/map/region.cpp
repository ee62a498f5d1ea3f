// Putting memory that other layers manage into the map.
#include <utility>

#include "heap/heap.h"
#include "heap/map/span_map.h"

namespace sticky::heap {
namespace {

static_assert(kRegionUnit == kUnit);

// Apart from the heap's metadata, whose lock the caller may have interrupted.
constinit Span* spare_spans = nullptr;
constinit RegionSpan* unused_spans = nullptr;
constinit const RegionSpan* all_spans = nullptr;
constinit size_t unused_count = 0;

RegionSpan* take_descriptor() {
  constexpr size_t kBatch = 512;
  const MapLocked locked;
  if (spare_spans != nullptr && !locked.interrupting)
    return static_cast<RegionSpan*>(std::exchange(spare_spans, spare_spans->link.next));
  RegionSpan* span = nullptr;
  if (locked.interrupting) {
    span = static_cast<RegionSpan*>(os::map_metadata(sizeof(RegionSpan)));
  } else {
    if (unused_count == 0) {
      unused_spans = static_cast<RegionSpan*>(os::map_metadata(kBatch * sizeof(RegionSpan)));
      unused_count = unused_spans != nullptr ? kBatch : 0;
    }
    span = unused_count != 0 ? &unused_spans[--unused_count] : nullptr;
  }
  if (span != nullptr) span->next_region = __atomic_exchange_n(&all_spans, span, __ATOMIC_RELAXED);
  return span;
}

}  // namespace

const RegionSpan* first_region() { return load_relaxed(all_spans); }

bool add_region(uintptr_t start, size_t size, const Region& region) {
  RegionSpan* const span = prepare_map(start, size) ? take_descriptor() : nullptr;
  if (span == nullptr) return false;
  span->kind = SpanKind::region;
  span->extent = {start, size};
  span->region = &region;
  set_map(start, size, span);
  return true;
}

void remove_region(uintptr_t start, size_t size) {
  Span* const span = span_at(start);
  set_map(start, size, nullptr);
  const MapLocked locked;
  if (locked.interrupting) return;
  span->link.next = spare_spans;
  store_release(spare_spans, span);
}

}  // namespace sticky::heap
