// The carriers, as a slot's life sees them. `Small` is as in slot.h.
#pragma once

#include "heap/slabs/slab.h"
#include "os/random.h"
#include "tag/alias.h"

namespace sticky::heap {

struct Untagged {
  // Whether an object's free checks the redzone in front of it too.
  static constexpr bool kFrontGuard = true;
  static constexpr size_t kLeastRedzone = 8;

  static STICKY_INLINE uintptr_t address(uintptr_t pointer) { return pointer; }
  // Whether a pointer has the tag of the slot's object.
  static STICKY_INLINE bool agrees(const Span& /*slab*/, size_t /*index*/, uintptr_t /*pointer*/) {
    return true;
  }
  // The pointer that the slot's next object will have.
  static STICKY_INLINE uintptr_t next_pointer(Slab& /*slab*/, size_t /*index*/, uintptr_t address,
                                              os::Random& /*random*/) {
    return address;
  }
  template <bool Small>
  static STICKY_INLINE void born(Slab& /*slab*/, size_t /*index*/, uintptr_t /*pointer*/,
                                 size_t /*size*/) {}
  static STICKY_INLINE void resized(uintptr_t /*pointer*/, size_t /*from*/, size_t /*to*/) {}
  template <bool Small>
  static STICKY_INLINE void died(Slab& /*slab*/, size_t /*index*/, uintptr_t /*pointer*/,
                                 os::Random& /*random*/) {}
};

template <unsigned Shift>
struct Tagged : Untagged {
  static STICKY_INLINE unsigned tag_of(uintptr_t pointer) { return (pointer >> Shift) % 16; }
  static STICKY_INLINE uintptr_t address(uintptr_t pointer) {
    return pointer & ~(uintptr_t{15} << Shift);
  }
  static STICKY_INLINE bool agrees(const Span& slab, size_t index, uintptr_t pointer) {
    return load_relaxed(slab.tags[index]) == tag_of(pointer);
  }
};

// Tags persist, unless the plan has generations: then a freed slot moves to another, so that stale
// pointers fault at once.
struct Mte : Tagged<tag::kMteTagShift> {
  // The bytes in front have another tag, which protects them better.
  static constexpr bool kFrontGuard = false;
  static constexpr size_t kLeastRedzone = 0;

  static STICKY_INLINE uintptr_t next_pointer(Slab& slab, size_t index, uintptr_t address,
                                              os::Random& /*random*/) {
    return address | (uintptr_t{slab.tags[index]} << tag::kMteTagShift);
  }
  template <bool Small>
  static STICKY_INLINE void died(Slab& slab, size_t index, uintptr_t /*pointer*/,
                                 os::Random& random) {
    const tag::Plan& plan = roots.settings.plans[slab.domain];
    if (plan.count >= 2 * plan.period())
      retag_slot(slab, index, change_generation(slab, index, 1U << slab.tags[index], random));
  }
};

// A slot's next object never has the tag of its last. A slab keeps to one generation for as long as
// it can, so that its pages need few TLB entries. Threads race on the generation, harmlessly: each
// checks the tag that it ends up with. Only compiled checks need the shadow.
template <bool Shadow>
struct Aliased : Tagged<tag::kAliasTagShift> {
  static STICKY_INLINE uintptr_t next_pointer(Slab& slab, size_t index, uintptr_t address,
                                              os::Random& random) {
    const unsigned last = load_relaxed(slab.tags[index]);
    const unsigned avoided = last != 0 ? 1U << last : slab.inherited_tags;
    unsigned tag =
        roots.settings.plans[slab.domain].tag(place_in_plan(index), load_relaxed(slab.generation));
    if (STICKY_UNLIKELY((avoided >> tag) & 1))
      tag = change_generation(slab, index, avoided, random);
    return address | (uintptr_t{tag} << tag::kAliasTagShift);
  }
  template <bool Small>
  static STICKY_INLINE void born(Slab& slab, size_t index, uintptr_t pointer, size_t size) {
    const unsigned tag = tag_of(pointer);
    store_relaxed(slab.tags[index], tag);
    if (Shadow && Small) {
      tag::alias::shade_small(pointer, size / tag::kGranule, tag);
      *tag::alias::shadow_of(pointer + size) = tag::alias::last_shadow_byte(tag, size);
    } else if (Shadow) {
      tag::alias::shade(pointer, size);
    }
  }
  static STICKY_INLINE void resized(uintptr_t pointer, size_t from, size_t to) {
    if (Shadow) tag::alias::reshade(pointer, from, to);
  }
  template <bool Small>
  static STICKY_INLINE void died(Slab& slab, size_t /*index*/, uintptr_t pointer,
                                 os::Random& /*random*/) {
    if (Shadow && Small) tag::alias::shade_small(pointer, slab.slot_size / tag::kGranule, 0);
    if (Shadow && !Small) tag::alias::unshade(pointer, slab.slot_size);
  }
};

// Calls `use` with the carrier in force as two types: for the least redzone, and for the wider one
// of compiled checks.
template <typename User>
STICKY_INLINE auto with_carrier(User use) {
#if defined(__aarch64__)
  if (tag::roots.carrier == tag::Carrier::mte) return use.template operator()<Mte, Mte>();
#endif
  if (tag::roots.carrier == tag::Carrier::alias)
    return use.template operator()<Aliased<false>, Aliased<true>>();
  return use.template operator()<Untagged, Untagged>();
}

}  // namespace sticky::heap
