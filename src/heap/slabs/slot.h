// The life of a slot: take, give back and resize, for every carrier, size and entry point.
//
//   live   | the object | slack ... redzone |     slack and redzone hold the slab's guard pattern
//
// Each step makes its checks first. If one fails it changes nothing that matters and says so, and
// damage.h explains. `Small` promises a slot of at most kLargestSmallSlot bytes with less than a
// granule of slack before its redzone, which turns loops into straight code.
#pragma once

#include "heap/slabs/carriers.h"
#include "heap/slabs/free_slot.h"
#include "heap/space/space.h"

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
  static STICKY_INLINE uintptr_t take(Slot slot, size_t slot_size, size_t size,
                                      os::Random& random) {
    Slab* slab = &slot.slab();
    const uintptr_t pointer = Carrier::next_pointer(
        *slab, slot.index(), slab->first + (slot.index() * slot_size), random);
    size_t cleared = slot_size - Redzone;
    if (!Small && is_sparse(slot_size)) {
      if (!clear_sparse(*slab, slot.index(), pointer, size, cleared)) return 0;
    } else if (!redzone_holds(pointer + slot_size, slab->guard) ||
               (has_body(slot_size) &&
                !Words::exchange_for_zeroes(pointer, cleared, tag::roots.wipe))) {
      return 0;
    }
    settle(cleared, size);
    if (Small) slot_size = cleared + Redzone;
    lay_guard<Small>(pointer, size, slot_size, cleared, slab->guard);
    Carrier::template born<Small>(*slab, slot.index(), pointer, size);
    store_release(slab->states[slot.index()], slot_size - size);
    if (pointer == 0) __builtin_unreachable();
    return pointer;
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
           STICKY_LIKELY(Small ? object.slack < Redzone + tag::kGranule : is_live(object.slack)) &&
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
      wipe_sparse(object);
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

  // The bits of its word that come before a byte.
  static STICKY_INLINE size_t bits_before(uintptr_t address) {
    size_t bits = address * 8;
    asm("" : "+r"(bits));  // so that the shift does the masking
    return bits % 64;
  }

  // A word with zeroes for the bytes before `address`.
  static STICKY_INLINE uint64_t from_byte(uintptr_t address, uint64_t word) {
    const size_t bits = bits_before(address);
    return word >> bits << bits;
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
    const size_t word = align_down(size, 8);
    if (Small) {
      tag::word_at(pointer + std::min(word + 8, slot_size - 8)) = guard;
    } else if (word + 8 < cleared) {
      Words::fill(pointer + word + 8, cleared - word - 8, guard);
    }
    tag::word_at(pointer + word) = from_byte(size, guard);
  }

  // The guard bytes up to `reach` from the slot's start, and the redzone in front.
  template <bool Small>
  static STICKY_INLINE bool guards_hold(const Held& object, size_t reach) {
    const uint64_t guard = object.slab->guard;
    const uintptr_t pointer = object.pointer;
    if (Carrier::kFrontGuard && !redzone_holds(pointer, guard)) return false;
    if (Redzone == 0 && object.slack == 0) return true;
    const uintptr_t end = pointer + reach;
    const uintptr_t object_end = pointer + object.size();
    const uintptr_t word = align_down(object_end, 8);
    if (STICKY_UNLIKELY((tag::word_at(word) ^ guard) >> bits_before(object_end) != 0)) return false;
    if (Small && Redzone != 0) {
      return STICKY_LIKELY(tag::word_at(end - align_down(object.slack, 8)) == guard) &&
             redzone_holds(end, guard);
    }
    return word + 8 == end || Words::hold(word + 8, end - word - 8, guard);
  }

  static STICKY_INLINE void wipe_sparse(const Held& object) {
    Residue& residue = object.slab->residues[object.index];
    residue = {.end = static_cast<uint32_t>(align_up(object.size(), 8))};
    each_piece(object.pointer, residue.end, [&](size_t piece, uintptr_t start, size_t size) {
      if (Words::hold(start, size, 0)) return true;
      Words::fill(start, size, tag::roots.wipe);
      residue.wiped[piece / 64] |= uint64_t{1} << (piece % 64);
      return true;
    });
  }

  // Zeroes `size` bytes, and says in `cleared` from where the slot still holds guard bytes.
  static STICKY_INLINE bool clear_sparse(Slab& slab, size_t index, uintptr_t pointer, size_t size,
                                         size_t& cleared) {
    Residue& residue = slab.residues[index];
    if (!residue.fresh) cleared = residue.end;
    if (cleared != slab.slot_size &&
        !Words::hold(pointer + cleared, slab.slot_size - cleared, slab.guard))
      return false;
    if (residue.fresh) {
      clear_fresh_slot(pointer, size);
      return true;
    }
    const auto clear = [&](size_t piece, uintptr_t start, size_t bytes) {
      if (!has_bit(residue.wiped, piece)) return Words::hold(start, bytes, 0);
      if (!Words::exchange_for_zeroes(start, bytes, tag::roots.wipe)) return false;
      residue.wiped[piece / 64] ^= uint64_t{1} << (piece % 64);
      return true;
    };
    if (!each_piece(pointer, cleared, clear)) return false;
    if (size >= cleared + 8) Words::fill(pointer + cleared, align_down(size, 8) - cleared, 0);
    return true;
  }
};

}  // namespace sticky::heap
