#include "heap/lookup.h"

#include "heap/large/fenced.h"
#include "heap/large/guards.h"
#include "heap/slabs/damage.h"
#include "heap/slabs/slab.h"
#include "tag/alias.h"

namespace sticky::heap {

Span* span_holding(uintptr_t pointer) {
  Span* const span = span_at(pointer);
  const uintptr_t address = tag::untagged(pointer);
  // The map ignores the high bits, which an address above 256 TiB has. And the program is free to
  // map something where the heap has only a claim.
  const bool is_foreign = span == nullptr || (address >> 48) != 0 ||
                          (is_claim(*span, address) && os::is_mapped(address));
  return is_foreign ? nullptr : span;
}

bool find(uintptr_t pointer, Object& object) {
  const Span* const span = span_holding(pointer);
  if (span == nullptr) return false;
  const uintptr_t address = tag::untagged(pointer);
  switch (span->kind) {
    case SpanKind::slab: {
      const auto& slab = static_cast<const Slab&>(*span);
      if (address - slab.first >= slab.slot_bytes) return false;
      const size_t index = slab.index_of(address);
      object = describe(slab, index);
      return !object.freed || load_relaxed(slab.states[index]) != kNeverUsed;
    }
    case SpanKind::fenced:
      object = describe(static_cast<const Fenced&>(*span));
      return true;
    case SpanKind::region: {
      const Region& region = *static_cast<const RegionSpan&>(*span).region;
      object = Object{};
      if (!region.find(region, pointer, object)) return false;
      object.region = &region;
      object.pinned = true;
      return true;
    }
    case SpanKind::vacant:
      break;
  }
  return false;
}

bool may_be_stale(uintptr_t pointer, const Object& object) {
  const Span& span = *span_at(pointer);
  if (span.kind != SpanKind::slab) return tag::in_window(pointer) && tag::tag_of(pointer) != 0;
  const size_t index = static_cast<const Slab&>(span).index_of(tag::untagged(object.start));
  return plan_of(span.domain).can_have(place_in_plan(index), tag::tag_of(pointer));
}

size_t remaining(uintptr_t pointer) {
  if (const size_t bytes = remaining_if_simple(pointer)) return bytes;
  const Span* const span = span_holding(pointer);
  if (span == nullptr) return kNotOurs;
  if (span->kind == SpanKind::fenced) {
    const auto& fenced = static_cast<const Fenced&>(*span);
    if (fenced.use != Use::tolerated && load_relaxed(fenced.live_size) == 0) return 0;
  }
  Object object;
  if (!find(pointer, object) || (object.freed && object.use != Use::tolerated) ||
      !tags_agree(pointer, object)) {
    return 0;
  }
  const size_t offset = tag::untagged(pointer) - tag::untagged(object.start) + object.pad;
  const size_t size = object.size + (size_t{2} * object.pad);
  return offset < size ? size - offset : 0;
}

void log_if_tolerated(uintptr_t pointer, size_t length, report::Access access, const char* call) {
  const Span* const span = span_holding(pointer);
  if (span == nullptr || span->kind != SpanKind::fenced) return;
  const auto& object = static_cast<const Fenced&>(*span);
  if (object.use != Use::tolerated || remaining(pointer) < std::max<size_t>(length, 1)) return;
  report::Fault fault{.access = access, .found_by = call};
  if (diagnose(pointer, length, fault)) log_tolerated(object, fault);
}

void shade_large_object(uintptr_t pointer) {
  Span* const span = span_holding(pointer);
  if (span == nullptr || span->kind != SpanKind::fenced || !tag::in_window(pointer)) return;
  auto& large = static_cast<Fenced&>(*span);
  const uintptr_t start = load_acquire(large.live_pointer);
  if (pointer - start >= large.size) return;
  // One page of shadow at a time.
  constexpr size_t kStep = 4 * kKiB * tag::kGranule;
  const uintptr_t from = std::max(start, align_down(pointer, kStep));
  const uintptr_t to = std::min(start + large.size, align_down(pointer, kStep) + kStep);
  tag::alias::shade(from, to - from);
}

}  // namespace sticky::heap
