// From any address to its object. Everything here is lock-free and async-signal-safe, and works
// before start-up.
#pragma once

#include "heap/map/span_map.h"
#include "heap/object.h"
#include "tag/carrier.h"

namespace sticky::heap {

constexpr size_t kNotOurs = SIZE_MAX;

// Bytes from `pointer` to the end of its object: 0 if that is freed, if the tag is wrong or if the
// address is in a guard; kNotOurs outside the heap and the regions. A tolerated object includes its
// pads, and may be freed.
size_t remaining(uintptr_t pointer);
// Logs an access that remaining() allows only because its object is tolerated. A length of 0 is
// unknown.
void log_if_tolerated(uintptr_t pointer, size_t length, report::Access access, const char* call);

// `offset` is from slot 0, and below slot_bytes. `index` is set to the slot's.
STICKY_INLINE size_t remaining_in_slab(const Span& slab, size_t offset, size_t& index) {
  index = divide(offset, slab.reciprocal);
  const size_t to_slot_end = ((index + 1) * slab.slot_size) - offset;
  const SlotState slack = load_relaxed(slab.states[index]);
  return is_live(slack) && to_slot_end > slack ? to_slot_end - slack : 0;
}

STICKY_INLINE size_t remaining_in_table(const Region::Table& table, uintptr_t pointer) {
  const size_t offset = (pointer - table.first) & ((uintptr_t{1} << tag::kMteTagShift) - 1);
  if (offset >= table.bytes) return 0;
  const size_t entry = (offset >> table.shift) * table.stride;
  const size_t used = pointer - *pointer_to<uintptr_t>(address_of(table.pointers) + entry);
  const size_t size = load_relaxed(*pointer_to<uint32_t>(address_of(table.sizes) + entry));
  return used < size ? size - used : 0;
}

STICKY_INLINE size_t remaining_outside_slabs(const Span& span, uintptr_t pointer) {
  if (span.kind == SpanKind::region) {
    return remaining_in_table(static_cast<const RegionSpan&>(span).region->table, pointer);
  }
  if (span.kind != SpanKind::fenced) return 0;
  const auto& object = static_cast<const Fenced&>(span);
  const size_t offset = pointer - load_acquire(object.live_pointer);
  const size_t size = load_relaxed(object.live_size);
  return offset < size ? size - offset : 0;
}

// The same as remaining() with no call, but it may also say 0 where that would take one.
STICKY_INLINE size_t remaining_if_simple(uintptr_t pointer) {
  const Span* const span = span_at(pointer);
  if (span == nullptr) return kNotOurs;
  size_t index = 0;
  if (STICKY_LIKELY(pointer - span->first < span->untagged_bytes)) {
    return remaining_in_slab(*span, pointer - span->first, index);
  }
  const size_t offset = (pointer & ~tag::kTagBits) - span->first;
  if (offset >= span->slot_bytes || span->tags == nullptr)
    return remaining_outside_slabs(*span, pointer);
  const size_t bytes = remaining_in_slab(*span, offset, index);
  return load_relaxed(span->tags[index]) == tag::tag_of_tagged(pointer) ? bytes : 0;
}

// Whether `size` bytes at `pointer` lie in one live object of the pointer's span. Like
// remaining_if_simple, it may say no where it would take a call to know.
STICKY_INLINE bool has_room(const Span& span, uintptr_t pointer, size_t size) {
  // No tag reaches into these bits.
  const auto offset = static_cast<uint32_t>(pointer - span.first);
  const auto fits_slot = [&](size_t index) __attribute__((always_inline)) {
    const SlotState slack = load_relaxed(span.states[index]);
    size_t end = 0;
    return STICKY_LIKELY(is_live(slack)) &&
           STICKY_LIKELY(!__builtin_add_overflow(size_t{offset + slack}, size, &end)) &&
           STICKY_LIKELY(end <= static_cast<uint32_t>(index + 1) * span.slot_size);
  };
  if (STICKY_LIKELY(offset < span.untagged_bytes))
    return fits_slot(divide(offset, span.reciprocal));
  if (offset < span.slot_bytes) {
    const size_t index = divide(offset, span.reciprocal);
    return load_relaxed(span.tags[index]) == tag::tag_of_tagged(pointer) && fits_slot(index);
  }
  return size <= remaining_outside_slabs(span, pointer);
}

// Null if the address is not ours.
Span* span_holding(uintptr_t pointer);

STICKY_INLINE bool tags_agree(uintptr_t pointer, const Object& object) {
  return tag::tag_of(pointer) == tag::tag_of(object.start);
}

// Whether an earlier object in the same place can have had the pointer's tag.
bool may_be_stale(uintptr_t pointer, const Object& object);

// The object, live or freed, whose slot holds this address, whatever the pointer's tag.
bool find(uintptr_t pointer, Object& object);

// Explains a bad access of `length` bytes at `pointer`: sets kind, address, length and subject.
// With tags, the subject is the object that the pointer belongs to. False if the address is not
// ours, or if the access is in bounds of a live object, as with the program's own mprotect.
bool diagnose(uintptr_t pointer, size_t length, report::Fault& fault);

// The same for a fault on unmapped memory, which is ours to explain if it lies right beside a slab.
bool diagnose_runaway(uintptr_t pointer, report::Fault& fault);

// alias: lays the shadow of the page around `pointer`, if that is in a live large object.
void shade_large_object(uintptr_t pointer);

}  // namespace sticky::heap
