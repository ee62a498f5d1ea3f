#include "heap/map/metadata.h"

namespace sticky::heap {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kSmallestChunk = 256 * kKiB;
constexpr size_t kLargestChunk = 64 * kMiB;
constexpr size_t kSpanBytes = std::max({sizeof(Slab), sizeof(Fenced), sizeof(Vacancy)});

}  // namespace

void* Metadata::allocate_forever(size_t size) {
  size = align_up(size, kCacheLine);
  if (end_ - next_ < size) {
    size_t chunk =
        align_up(std::max(size + kCacheLine, std::min(bytes_, kLargestChunk)), kSmallestChunk);
    void* start = os::map_metadata(chunk);
    if (start == nullptr) start = os::map_metadata(chunk = align_up(size + kCacheLine, kUnit));
    if (start == nullptr) return nullptr;
    chunks_ = new (start) Link{chunks_};
    next_ = address_of(start) + kCacheLine;
    end_ = address_of(start) + chunk;
  }
  bytes_ += size;
  next_ += size;
  return pointer_to(next_ - size);
}

bool Metadata::holds(uintptr_t address) const {
  const Link* chunk = chunks_;
  while (chunk != nullptr && address_of(chunk) != address) chunk = chunk->next;
  return chunk != nullptr;
}

void* Metadata::allocate(size_t size) {
  const SizeClass size_class = class_for(align_up(size, kCacheLine));
  Link* const spare = spare_blocks_[size_class];
  if (spare == nullptr) return allocate_forever(kSlotSizes[size_class]);
  spare_blocks_[size_class] = spare->next;
  return spare;
}

void Metadata::release(void* block, size_t size) {
  Link*& list = spare_blocks_[class_for(align_up(size, kCacheLine))];
  list = new (block) Link{list};
}

bool Metadata::reserve_spans(size_t count) {
  while (spare_span_count_ < count) {
    void* const block = allocate_forever(kSpanBytes);
    if (block == nullptr) return false;
    delete_span(*new (block) Span{});
  }
  return true;
}

void Metadata::delete_span(Span& span) {
  span.kind = SpanKind::vacant;
  span.slot_bytes = span.untagged_bytes = span.small_bytes = 0;
  span.link.next = spare_spans_;
  spare_spans_ = &span;
  spare_span_count_++;
}

}  // namespace sticky::heap
