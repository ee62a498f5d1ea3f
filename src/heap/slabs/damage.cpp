#include "heap/slabs/damage.h"

#include "heap/slabs/free_slot.h"
#include "report/report.h"

namespace sticky::heap {
namespace {

using report::Kind;

// The last damaged byte before `end`, given the first.
uintptr_t last_damage(const Slab& slab, uintptr_t first, uintptr_t end) {
  uintptr_t last = end - 1;
  while (last > first && tag::byte_holds(last, slab.guard)) last--;
  return last;
}

// Whether a live object at `other` can have written into the slot at `index`. Under MTE that takes
// the same tag.
bool is_suspect(const Slab& slab, size_t index, size_t other) {
  if (other >= slab.slot_count || !is_live(load_relaxed(slab.states[other]))) return false;
  return tag::tag_of(reach_slot(slab, index)) == tag::tag_of(reach_slot(slab, other));
}

uintptr_t rear_damage(const Slab& slab, size_t index, size_t slack) {
  return tag::find_damage(pointer_to_slot(slab, index) + slab.slot_size - slack, slack, slab.guard);
}

uintptr_t front_damage(const Slab& slab, size_t index) {
  const size_t redzone = slab.memory_tags != nullptr ? 0 : roots.redzone;
  return tag::find_damage(pointer_to_slot(slab, index) - redzone, redzone, slab.guard);
}

// Damage between two objects is the fault of the one being checked, unless it touches only the
// other.

void blame_rear(const Slab& slab, size_t index, uintptr_t damaged, const char* call) {
  const Object object = describe(slab, index);
  const uintptr_t end = object.start + slab.slot_size;
  if (damaged != object.start + object.size && is_suspect(slab, index, index + 1) &&
      !tag::byte_holds(end - 1, slab.guard)) {
    report_write(Kind::heap_underflow, describe(slab, index + 1), end - 1, call);
  } else {
    report_write(Kind::heap_overflow, object, damaged, call);
  }
  tag::fill(damaged, end - damaged, slab.guard);
}

void blame_front(const Slab& slab, size_t index, uintptr_t damaged, const char* call) {
  const Object object = describe(slab, index);
  const uintptr_t end_before =
      is_suspect(slab, index, index - 1) ? object.start - slack_of(slab.states[index - 1]) : 0;
  if (end_before != 0 && !tag::byte_holds(end_before, slab.guard) &&
      tag::byte_holds(object.start - 1, slab.guard)) {
    report_write(Kind::heap_overflow, describe(slab, index - 1), damaged = end_before, call);
  } else {
    report_write(Kind::heap_underflow, object, last_damage(slab, damaged, object.start), call);
  }
  tag::fill(damaged, object.start - damaged, slab.guard);
}

}  // namespace

Object describe(const Slab& slab, size_t index) {
  const SlotState state = load_relaxed(slab.states[index]);
  Object object;
  object.start = pointer_to_slot(slab, index);
  object.freed = !is_live(state);
  object.size = state == kNeverUsed ? 0 : slab.slot_size - slack_of(state);
  object.domain = slab.domain;
  object.isolated = slab.domain != kOrdinaryDomain;
  object.pinned = load_relaxed(slab.pins) != 0;
  if (slab.histories != nullptr) slab.histories[index].add_to(object);
  return object;
}

void report_write(Kind kind, const Object& object, uintptr_t damaged, const char* call) {
  report::raise({.kind = kind,
                 .access = report::Access::write,
                 .address = object.start + (tag::untagged(damaged) - tag::untagged(object.start)),
                 .subject = object,
                 .found_by = call});
}

bool guards_are_whole(const Slab& slab, size_t index, size_t slack) {
  return rear_damage(slab, index, slack) == 0 && front_damage(slab, index) == 0;
}

void report_damaged_guards(const Slab& slab, size_t index, const char* call) {
  const SlotState state = load_relaxed(slab.states[index]);
  const uintptr_t rear = is_live(state) ? rear_damage(slab, index, state) : 0;
  // What a racing free has wiped is no damage.
  if (!is_live(load_acquire(slab.states[index]))) return;
  if (rear != 0) blame_rear(slab, index, rear, call);
  if (const uintptr_t front = front_damage(slab, index)) blame_front(slab, index, front, call);
}

void report_damaged_slot(const Slab& slab, size_t index, uintptr_t pointer, const char* call) {
  uintptr_t damaged = 0;
  if (each_part(slab, index, pointer, [&](const Part& part) {
        return (damaged = tag::find_damage(part.start, part.size, part.word)) == 0;
      })) {
    return;
  }
  const uintptr_t end = pointer + slab.slot_size;
  const bool never_used = load_relaxed(slab.states[index]) == kNeverUsed;
  const bool from_before =
      is_suspect(slab, index, index - 1) &&
      (never_used || (damaged == pointer && !tag::byte_holds(pointer - 1, slab.guard)));
  const bool from_after = is_suspect(slab, index, index + 1) &&
                          (!tag::byte_holds(end - 1, slab.guard) || damaged >= end - roots.redzone);
  if (from_after && !(from_before && damaged == pointer)) {
    report_write(Kind::heap_underflow, describe(slab, index + 1), last_damage(slab, damaged, end),
                 call);
  } else if (from_before) {
    const uintptr_t first = rear_damage(slab, index - 1, slack_of(slab.states[index - 1]));
    report_write(Kind::heap_overflow, describe(slab, index - 1), first != 0 ? first : damaged,
                 call);
  } else if (never_used) {
    report::raise({.kind = Kind::heap_overflow,
                   .access = report::Access::write,
                   .address = damaged,
                   .found_by = call,
                   .note = "no object has been here yet"});
  } else {
    report_write(Kind::use_after_free, describe(slab, index), damaged, call);
  }
  each_part(slab, index, pointer, [](const Part& part) {
    tag::fill(part.start, part.size, part.word);
    return true;
  });
}

void report_racing_free(Object object, const char* call) {
  object.freed = true;
  report::raise({.kind = Kind::double_free,
                 .access = report::Access::free,
                 .address = object.start,
                 .subject = object,
                 .found_by = call,
                 .note = "two threads freed it at the same time"});
}

}  // namespace sticky::heap
