// Putting memory that other layers manage into the map.
#include <new>

#include "heap/heap.h"
#include "heap/map/span_map.h"

namespace sticky::heap {
namespace {

static_assert(kRegionUnit == kUnit);

// Apart from the heap's metadata, whose lock the caller may have interrupted.
constinit Span* spare_spans = nullptr;
constinit RegionSpan* unused_spans = nullptr;
constinit size_t unused_count = 0;

void* take_descriptor() {
  constexpr size_t kBatch = 512;
  const MapLocked locked;
  if (locked.interrupting) return os::map_metadata(sizeof(RegionSpan));
  if (Span* const span = spare_spans) {
    spare_spans = span->link.next;
    return span;
  }
  if (unused_count == 0) {
    unused_spans = static_cast<RegionSpan*>(os::map_metadata(kBatch * sizeof(RegionSpan)));
    if (unused_spans == nullptr) return nullptr;
    unused_count = kBatch;
  }
  return &unused_spans[--unused_count];
}

}  // namespace

bool add_region(uintptr_t start, size_t size, const Region& region) {
  void* const block = prepare_map(start, size) ? take_descriptor() : nullptr;
  if (block == nullptr) return false;
  auto* const span = new (block) RegionSpan{};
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
