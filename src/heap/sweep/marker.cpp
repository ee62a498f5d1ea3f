#include "heap/sweep/marker.h"

#include <utility>

#include "heap/map/span_map.h"
#include "heap/pages/backing.h"
#include "tag/vectors.h"

namespace sticky::heap {
namespace {

// Programs keep tags of their own in the top 16 bits.
constexpr uintptr_t kAddressBits = (uintptr_t{1} << 48) - 1;

// SSE2 and NEON both have these, and two words at a time keep up with the memory.
using Lanes = uint16_t __attribute__((vector_size(16)));
using Words = tag::VectorOf<16>::Type;

}  // namespace

void Marker::choose(Span& span, uint64_t* candidates) {
  const bool in_window = tag::in_window(span.extent.base);
  const auto low = static_cast<uint16_t>(span.extent.base >> 32);
  const auto high =
      static_cast<uint16_t>((span.extent.end() + (in_window ? 15 * tag::kAliasSize : 0)) >> 32);
  lowest_ = chosen_ != nullptr ? std::min(lowest_, low) : low;
  highest_ = chosen_ != nullptr ? std::max(highest_, high) : high;
  span.candidates = candidates;
  span.next_chosen = std::exchange(chosen_, &span);
}

Span* Marker::take_chosen() {
  Span* const span = chosen_;
  if (span == nullptr) return nullptr;
  chosen_ = span->next_chosen;
  span->candidates = nullptr;
  return span;
}

STICKY_INLINE void Marker::hit(const Span& span, size_t index) {
  uint64_t& bits = span.candidates[index / 64];
  if (STICKY_LIKELY(((bits >> (index % 64)) & 1) == 0)) return;
  bits ^= uint64_t{1} << (index % 64);
  retained_bytes += span.slot_size;
  if (found != nullptr) *found++ = span.first + (index * span.slot_size);
}

// `Tight` slots have no redzone, so the end of one object may be the start of the next slot. A
// pointer with that slot's tag is not meant for the one before, which has another.
template <bool Tight>
STICKY_RACY void Marker::mark(size_t count) {
  const uintptr_t view_bits = tag::roots.window != 0 ? 15 * tag::kAliasSize : 0;
  for (const uint64_t word : std::span(suspects_, count)) {
    const Span* const span = span_at(word);
    if (span == nullptr || span->candidates == nullptr) continue;
    const size_t offset = (word & kAddressBits & ~view_bits) - span->first;
    const size_t index = divide(offset, span->reciprocal);
    if (STICKY_LIKELY(offset < span->slot_bytes) || span->kind == SpanKind::fenced)
      hit(*span, index);
    if (Tight && offset - 1 < span->slot_bytes && offset == index * span->slot_size &&
        (offset == span->slot_bytes || span->tags[index] != tag::tag_of(word))) {
      hit(*span, index - 1);
    }
  }
}

// Blocks with no likely pointer are passed over at once. From the others, the likely ones are
// gathered without a branch, so that their lookups can overlap.
STICKY_RACY void Marker::scan(uintptr_t start, size_t size) {
  constexpr size_t kBlock = 4 * sizeof(Lanes);
  const uint16_t lowest = lowest_;
  const auto range = static_cast<uint16_t>(highest_ - lowest_);
  const bool tight = roots.redzone == 0;
  size_t count = 0;
  const auto gather = [&](uintptr_t at) __attribute__((always_inline)) {
    const uint64_t word = suspects_[count] = tag::word_at(at);
    count += static_cast<uint16_t>((word >> 32) - lowest) <= range ? 1 : 0;
  };
  const auto flush = [&] { tight ? mark<true>(count) : mark<false>(count); };
  const uintptr_t end = align_down(start + size, 8);
  uintptr_t at = align_up(start, 8);
  for (; at + kBlock <= end; at += kBlock) {
    __builtin_prefetch(pointer_to(at + (16 * kBlock)));
    Words likely{};
#pragma GCC unroll 4
    for (size_t offset = 0; offset < kBlock; offset += sizeof(Lanes)) {
      const Words words = *reinterpret_cast<const tag::VectorOf<16>::InMemory*>(at + offset);
      likely |= reinterpret_cast<Words>(reinterpret_cast<Lanes>(words) - lowest <= range);
    }
    if (static_cast<uint16_t>((likely[0] | likely[1]) >> 32) == 0) continue;
#pragma GCC unroll 8
    for (size_t offset = 0; offset < kBlock; offset += 8) gather(at + offset);
    if (count < kBatch - 8) continue;
    flush();
    count = 0;
  }
  for (; at < end; at += 8) gather(at);
  flush();
}

}  // namespace sticky::heap
