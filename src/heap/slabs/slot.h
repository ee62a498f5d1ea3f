// The life of a slot: take, give back and resize, for every carrier, size and entry point.
//
//   live   | the object | slack ... redzone |     slack and redzone hold the slab's guard pattern
//
// Each step makes its checks first. If one fails it changes nothing that matters and says so, and
// damage.h explains. `Small` promises a slot of at most kLargestSmallSlot bytes with less than a
// granule of slack before its redzone, which turns loops into straight code.
#pragma once

#include "heap/pages/pages.h"
#include "heap/slabs/carriers.h"
#include "heap/slabs/free_slot.h"

namespace sticky::heap {

// A live object in a slot.
struct Held {
  Slab* slab;
  size_t index;
  uintptr_t pointer;
  size_t slot_size;
  size_t slack;

  [[nodiscard]] size_t size() const { return slot_size - slack; }
};

template <typename Carrier, size_t Redzone, size_t Width>
class Slots {
 public:
  // Checks a free slot, and makes it a zeroed object. Returns its pointer, or 0.
  template <bool Small>
  static STICKY_INLINE uintptr_t take(Slab* slab, size_t index, size_t slot_size, size_t size,
                                      os::Random& random) {
    const uintptr_t pointer =
        Carrier::next_pointer(*slab, index, slab->first + (index * slot_size), random);
    size_t cleared = slot_size - Redzone;
    if (!Small && is_sparse(slot_size)) {
      cleared = clear_sparse(*slab, index, pointer, size);
      if (cleared == kDamaged) return 0;
    } else if (!redzone_holds(pointer + slot_size, slab->guard) ||
               (has_body(slot_size) &&
                !Words::exchange_for_zeroes(pointer, cleared, tag::roots.wipe))) {
      return 0;
    }
    settle(cleared, size);
    if (Small) slot_size = cleared + Redzone;
    lay_guard<Small>(pointer, size, slot_size, cleared, slab->guard);
    Carrier::template born<Small>(*slab, index, pointer, size);
    store_release(slab->states[index], slot_size - size);
    if (pointer == 0) __builtin_unreachable();
    return pointer;
  }

  // Whether it is live, and has as little slack as `Small` promises.
  static STICKY_INLINE bool is_snug(const Held& object) {
    return object.slack < Redzone + tag::kGranule;
  }

  // Whether `pointer` is that of a live object in the first `bytes` of the span's slots.
  template <bool Small>
  static STICKY_INLINE bool find(Span& span, size_t bytes, uintptr_t pointer, Held& object) {
    const size_t offset = Carrier::address(pointer) - span.first;
    if (STICKY_UNLIKELY(offset >= bytes)) return false;
    const size_t index = divide(offset, span.reciprocal);
    object = {static_cast<Slab*>(&span), index, pointer, span.slot_size,
              load_relaxed(span.states[index])};
    return STICKY_LIKELY(index * object.slot_size == offset) &&
           STICKY_LIKELY(Small ? is_snug(object) : is_live(object.slack)) &&
           STICKY_LIKELY(Carrier::agrees(span, index, pointer));
  }

  // Checks an object's guards, frees it and wipes it. In between, `find_place` notes the slot
  // where it is to go, and returns the generator that belongs there; or null if there is no place.
  template <bool Small, typename FindPlace>
  static STICKY_INLINE bool give_back(Held object, FindPlace find_place) {
    if (!guards_hold<Small>(object, object.slot_size)) return false;
    settle(object.slot_size, object.slack, object.index);
    os::Random* const random = find_place(Slot(*object.slab, object.index));
    if (random == nullptr || !claim(object)) return false;
    if (!Small && is_sparse(object.slot_size)) {
      wipe_sparse(*object.slab, object.index, object.pointer, object.size());
    } else if (has_body(object.slot_size)) {
      Words::fill(object.pointer, object.slot_size - Redzone, tag::roots.wipe);
    }
    Carrier::template died<Small>(*object.slab, object.index, object.pointer, *random);
    return true;
  }

  // Moves an object's end to a size for which may_stay() holds. Guard bytes far behind the new end
  // stay as they are, so they are left for free to check.
  static STICKY_INLINE bool resize(const Held& object, size_t size) {
    const size_t old_size = object.size();
    const size_t reach = std::min(object.slot_size, align_up(std::max(size, old_size), 8) + 24);
    if (!guards_hold<false>(object, reach) || !claim(object)) return false;
    const uint64_t guard = object.slab->guard;
    const uintptr_t low = object.pointer + std::min(size, old_size);
    const uintptr_t high = object.pointer + std::max(size, old_size);
    // Below `low` the bytes are the object's, and from `high` on they are the guard's.
    const uintptr_t first = align_down(low, 8);
    const uintptr_t end = align_up(high, 8);
    if (first != end) {
      const uint64_t kept = tag::word_at(first) & ~from_byte(low, ~uint64_t{0});
      const uint64_t between = size > old_size ? 0 : guard;
      Words::fill(first, end - first, between);
      if (high != end) tag::word_at(end - 8) = between | from_byte(high, guard);
      tag::word_at(first) = kept | from_byte(low, tag::word_at(first));
    }
    Carrier::resized(object.pointer, old_size, size);
    store_release(object.slab->states[object.index], object.slot_size - size);
    return true;
  }

 private:
  using Words = tag::Vectors<Width>;

  static constexpr bool has_body(size_t slot_size) {
    return Redzone < tag::kGranule || slot_size > Redzone;
  }

  // A word with zeroes for the bytes before `address`.
  static STICKY_INLINE uint64_t from_byte(uintptr_t address, uint64_t word) {
    const size_t bits = address * 8 % 64;
    return word >> bits << bits;
  }

  // The pattern as it reads from a byte that need not start a word.
  static STICKY_INLINE uint64_t turned(uintptr_t address, uint64_t guard) {
    const auto bits = static_cast<uint8_t>(address * 8);
    return (guard >> (bits % 64U)) | (guard << (-bits & 63U));
  }

  static STICKY_INLINE bool redzone_holds(uintptr_t end, uint64_t guard) {
    return Redzone == 0 ||
           (STICKY_LIKELY(tag::load_guard_word(end - 8) == guard) &&
            (Redzone == 8 || STICKY_LIKELY(tag::load_guard_word(end - 16) == guard)));
  }

  // Of two threads that free one object at the same moment, only one gets past this.
  static STICKY_INLINE bool claim(const Held& object) {
    SlotState& state = object.slab->states[object.index];
    auto live = static_cast<SlotState>(object.slack);
    const auto freed = static_cast<SlotState>(object.slack + kFreedBit);
    if (STICKY_LIKELY(*roots.single_threaded != 0)) {
      store_relaxed(state, freed);
      return true;
    }
    return STICKY_LIKELY(__atomic_compare_exchange_n(&state, &live, freed, false, __ATOMIC_ACQUIRE,
                                                     __ATOMIC_RELAXED));
  }

  // From the object's end to `cleared`, beyond which the guard stands. The redzone may be written
  // again, but never with anything else, since the neighbour's free reads it.
  template <bool Small>
  static STICKY_INLINE void lay_guard(uintptr_t pointer, size_t size, size_t slot_size,
                                      size_t cleared, uint64_t guard) {
    if (Redzone == 0 && size == slot_size) return;
    const size_t word = align_up(size, 8);
    if (Small && Redzone != 0) {
      tag::word_at(pointer + word) = guard;
    } else if (word < cleared) {
      Words::fill(pointer + word, cleared - word, guard);
    }
    if (Redzone != 0) {
      tag::word_at(pointer + size) = turned(size, guard);
    } else {
      tag::word_at(pointer + align_down(size, 8)) = from_byte(size, guard);
    }
  }

  // The guard bytes up to `reach` from the slot's start, and the redzone in front.
  template <bool Small>
  static STICKY_INLINE bool guards_hold(const Held& object, size_t reach) {
    const uint64_t guard = object.slab->guard;
    const uintptr_t pointer = object.pointer;
    if (Carrier::kFrontGuard && !redzone_holds(pointer, guard)) return false;
    if (Redzone == 0 && object.slack == 0) return true;
    const uintptr_t end = pointer + object.size();
    const uintptr_t word = align_up(end, 8);
    if (Small && Redzone != 0) {
      if (!redzone_holds(pointer + reach, guard) || STICKY_UNLIKELY(tag::word_at(word) != guard))
        return false;
    } else if (word != pointer + reach && !Words::hold(word, pointer + reach - word, guard)) {
      return false;
    }
    return STICKY_LIKELY(Redzone != 0
                             ? tag::word_at(end) == turned(end, guard)
                             : from_byte(end, tag::word_at(align_down(end, 8)) ^ guard) == 0);
  }

  static STICKY_NOINLINE void wipe_sparse(Slab& slab, size_t index, uintptr_t pointer,
                                          size_t size) {
    Residue& residue = slab.residues[index];
    residue = {.end = static_cast<uint32_t>(align_up(size, 8))};
    each_piece(pointer, residue.end, [&](size_t piece, uintptr_t start, size_t bytes) {
      if (Words::hold(start, bytes, 0)) return true;
      Words::fill(start, bytes, tag::roots.wipe);
      residue.wiped[piece / 64] |= uint64_t{1} << (piece % 64);
      return true;
    });
  }

  // Zeroes `size` bytes, and returns from where the slot still holds guard bytes.
  static constexpr size_t kDamaged = SIZE_MAX;
  static STICKY_NOINLINE size_t clear_sparse(Slab& slab, size_t index, uintptr_t pointer,
                                             size_t size) {
    Residue& residue = slab.residues[index];
    const size_t cleared = residue.fresh ? slab.slot_size - Redzone : residue.end;
    if (cleared != slab.slot_size &&
        !Words::hold(pointer + cleared, slab.slot_size - cleared, slab.guard))
      return kDamaged;
    if (residue.fresh) {
      // A stale pointer may have written to its pages even since they were purged.
      backing().zero(pointer, size);
      return cleared;
    }
    const auto clear = [&](size_t piece, uintptr_t start, size_t bytes) {
      if (!has_bit(residue.wiped, piece)) return Words::hold(start, bytes, 0);
      if (!Words::exchange_for_zeroes(start, bytes, tag::roots.wipe)) return false;
      residue.wiped[piece / 64] ^= uint64_t{1} << (piece % 64);
      return true;
    };
    if (!each_piece(pointer, cleared, clear)) return kDamaged;
    if (size > cleared) Words::fill(pointer + cleared, align_up(size, 8) - cleared, 0);
    return cleared;
  }
};

}  // namespace sticky::heap
