// Explaining a bad access: which object the pointer belongs to, and what went wrong with it.
#include <ucontext.h>

#include "heap/lookup.h"
#include "heap/slabs/damage.h"
#include "heap/slabs/slab.h"

namespace sticky::heap {
namespace {

using report::Fault;
using report::Kind;

constexpr const char* kRunaway = "it has run off a part of the heap";

// Explains the access as one that was meant for `object`. False if there is nothing wrong with it.
bool blame(const Object& object, uintptr_t pointer, Fault& fault) {
  const auto offset = static_cast<ptrdiff_t>(tag::untagged(pointer) - tag::untagged(object.start));
  const auto size = static_cast<ptrdiff_t>(object.size);
  const bool on_stack = object.storage == report::Storage::stack;
  fault.subject = object;
  fault.address = object.start + offset;
  if (object.freed) {
    fault.kind = Kind::use_after_free;
  } else if (offset < 0) {
    fault.kind = on_stack ? Kind::stack_buffer_underflow : Kind::heap_underflow;
  } else if (offset >= size || fault.length > static_cast<size_t>(size - offset)) {
    fault.kind = on_stack ? Kind::stack_buffer_overflow : Kind::heap_overflow;
    fault.address = object.start + std::max(offset, size);
  } else {
    return false;
  }
  return true;
}

// The pointer is from before the slot's last change of tag.
bool blame_stale(Object object, uintptr_t pointer, Fault& fault) {
  if (!object.freed) {
    fault.note = "its memory now holds another object, which this describes";
    object.freed = true;
  }
  object.start = tag::with_tag(tag::untagged(object.start), tag::tag_of(pointer));
  return blame(object, pointer, fault);
}

bool blame_nobody(Kind kind, const char* note, Fault& fault) {
  fault.kind = kind;
  fault.note = note;
  return true;
}

// Whether a register of the faulting thread points into the object: its base pointer usually does.
bool is_in_a_register([[maybe_unused]] const Object& object, [[maybe_unused]] const Fault& fault) {
#if defined(__aarch64__)
  if (fault.context == nullptr) return false;
  for (const uint64_t value : static_cast<const ucontext_t*>(fault.context)->uc_mcontext.regs) {
    if (value - object.start < object.size) return true;
  }
#endif
  return false;
}

// The likeliest live object, within `reach` slots, that has the pointer's tag. Null start if none.
Object find_owner(const Slab& slab, ptrdiff_t index, ptrdiff_t reach, uintptr_t pointer,
                  const Fault& fault) {
  const uintptr_t address = tag::untagged(pointer);
  Object best;
  size_t best_distance = SIZE_MAX;
  const ptrdiff_t last = std::min<ptrdiff_t>(index + reach, ptrdiff_t{slab.slot_count} - 1);
  for (ptrdiff_t i = std::max<ptrdiff_t>(index - reach, 0); i <= last; i++) {
    const Object object = describe(slab, i);
    if (object.freed || !tags_agree(pointer, object)) continue;
    const uintptr_t start = slab.slot(i);
    const uintptr_t end = start + object.size;
    size_t distance = address < start ? start - address : address - std::min(address, end);
    // An access that begins in a guard and ends with an object was meant for that object.
    if (address < start && address + fault.length == end) distance = 0;
    if (address < start && distance != 0 && address + fault.length > start) distance = 1;
    distance = (2 * distance) + (address < start && distance != 0 ? 1 : 0);
    if (!is_in_a_register(object, fault)) distance += slab.extent.size * 2;
    if (distance <= best_distance) {
      best = object;
      best_distance = distance;
    }
  }
  return best;
}

bool diagnose_in_slab(const Slab& slab, uintptr_t pointer, Fault& fault) {
  const auto offset = static_cast<ptrdiff_t>(tag::untagged(pointer) - slab.first);
  const ptrdiff_t index =
      (offset >= 0 ? offset : offset - slab.slot_size + 1) / ptrdiff_t{slab.slot_size};
  const tag::Plan& plan = plan_of(slab.domain);
  const bool used = index >= 0 && index < ptrdiff_t{slab.slot_count} &&
                    load_relaxed(slab.states[index]) != kNeverUsed;
  const Object here = used ? describe(slab, index) : Object{};
  const bool inside = used && tag::untagged(pointer) - slab.slot(index) < here.size;
  if (inside && tags_agree(pointer, here)) return blame(here, pointer, fault);

  // A tag that this slot has in another generation is more likely stale than stray.
  const bool was_here =
      used && slab.tags != nullptr && !tags_agree(pointer, here) && may_be_stale(pointer, here);
  if (was_here && inside) return blame_stale(here, pointer, fault);

  const Object owner =
      find_owner(slab, index, std::max<ptrdiff_t>(plan.neighbours, 1), pointer, fault);
  if (owner.start != 0) return blame(owner, pointer, fault);
  if (was_here) return blame_stale(here, pointer, fault);
  if (used && tags_agree(pointer, here)) return blame(here, pointer, fault);
  const Object distant = find_owner(slab, index, slab.slot_count, pointer, fault);
  if (distant.start != 0) return blame(distant, pointer, fault);
  if (!used) return blame_nobody(Kind::heap_overflow, "no object has been here yet", fault);
  fault.subject = here;
  fault.address = here.start + (tag::untagged(pointer) - slab.slot(index));
  return blame_nobody(Kind::tag_mismatch, "no object nearby has the pointer's tag", fault);
}

// Free address space: just past a live object, or where a freed one was.
bool diagnose_vacant(const Vacancy& vacancy, uintptr_t pointer, Fault& fault) {
  constexpr size_t kNear = 4 * kKiB;
  for (const uintptr_t probe : {pointer - kNear, pointer + kNear}) {
    Object object;
    if (find(probe, object) && !object.freed && tags_agree(pointer, object)) {
      return blame(object, pointer, fault);
    }
  }
  if (vacancy.chunk) return blame_nobody(Kind::heap_overflow, kRunaway, fault);
  return blame_nobody(Kind::use_after_free, "the heap has no object here any more", fault);
}

}  // namespace

bool diagnose(uintptr_t pointer, size_t length, Fault& fault) {
  const Span* const span = span_holding(pointer);
  if (span == nullptr) return false;
  fault.address = pointer;
  fault.length = length;
  if (span->kind == SpanKind::slab)
    return diagnose_in_slab(static_cast<const Slab&>(*span), pointer, fault);
  if (span->kind == SpanKind::vacant)
    return diagnose_vacant(static_cast<const Vacancy&>(*span), pointer, fault);

  Object object;
  if (!find(pointer, object)) return false;
  if (tags_agree(pointer, object)) return blame(object, pointer, fault);
  if (may_be_stale(pointer, object)) return blame_stale(object, pointer, fault);
  fault.subject = object;
  fault.address = object.start + (tag::untagged(pointer) - tag::untagged(object.start));
  return blame_nobody(Kind::tag_mismatch, "the pointer's tag is not this object's", fault);
}

bool diagnose_runaway(uintptr_t pointer, Fault& fault) {
  const auto is_in_chunk = [](uintptr_t address) {
    const Span* const span = span_holding(address);
    return span != nullptr && span->kind != SpanKind::region;
  };
  const bool upwards = is_in_chunk(pointer - os::page_size());
  if (span_holding(pointer) != nullptr || !(upwards || is_in_chunk(pointer + os::page_size())))
    return false;
  fault.address = pointer;
  return blame_nobody(upwards ? Kind::heap_overflow : Kind::heap_underflow, kRunaway, fault);
}

}  // namespace sticky::heap
