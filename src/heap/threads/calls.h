// malloc, free and realloc of slots: from the thread's cache to the steps of slabs/slot.h. Each
// has a short form for small slots, which is the general one with `Small` set and nothing to
// refill.
#pragma once

#include "heap/map/span_map.h"
#include "heap/slabs/damage.h"
#include "heap/slabs/slot.h"
#include "heap/threads/core.h"

// The same instructions run 40% slower on Ice Lake at an unlucky distance between malloc and free.
// This keeps changes to other code from moving them.
#define STICKY_PINNED __attribute__((aligned(512)))

namespace sticky::heap {
// Each file that includes this compiles it for another instruction set.
namespace {  // NOLINT(cert-dcl59-cpp,google-build-namespaces)

template <typename Carrier, size_t Redzone, size_t Width>
class Calls {
 public:
  static Core core() {
    return {{roots.partitions > 1 ? allocate<true> : allocate<false>, release<false>, release<true>,
             reallocate},
            allocate_in,
            take_any,
            give_back,
            resize};
  }

 private:
  using Steps = Slots<Carrier, Redzone, Width>;
  // x86-64 CPUs without AVX2 are too few to be worth the code.
#if defined(__x86_64__)
  static constexpr bool kHasShortForms = Width > 16;
#else
  static constexpr bool kHasShortForms = true;
#endif
  static constexpr size_t kLargestSize = kLargestSlot - Redzone;

  static constexpr size_t bytes_for(size_t size) {
    return Redzone != 0 ? size + Redzone : std::max<size_t>(size, 1);
  }

  static STICKY_COLD void* take_damaged(Cache& cache, Slab& slab, size_t index, size_t size) {
    for (;;) {
      report_damaged_slot(slab, index,
                          Carrier::next_pointer(slab, index, slab.slot(index), cache.random));
      if (const uintptr_t pointer =
              Steps::template take<false>(&slab, index, slab.slot_size, size, cache.random))
        return pointer_to(pointer);
    }
  }

  // Makes an object of a slot. The short form is for a thread's own cache.
  template <bool Small>
  static STICKY_INLINE void* use(Cache& cache, Slot slot, size_t slot_size, size_t size) {
    Slab& slab = slot.slab();
    const uintptr_t pointer =
        Steps::template take<Small>(&slab, slot.index(), slot_size, size, cache.random);
    return STICKY_LIKELY(pointer != 0)
               ? pointer_to(pointer)
               : take_damaged(Small ? *this_thread.cache : cache, slab, slot.index(), size);
  }

  // Frees an object into its bin. The short form gives up if that is full, or if there is no cache.
  template <bool Small>
  static STICKY_INLINE bool push(Cache* given, const Held& object) {
    Bin* bin = nullptr;
    const auto find_place = [&](Slot slot) __attribute__((always_inline)) -> os::Random* {
      Cache* const cache = Small ? this_thread.cache : given;
      if (Small && STICKY_UNLIKELY(cache == nullptr)) return nullptr;
      bin = &cache->bin_at(object.slab->bin_offset);
      if (STICKY_UNLIKELY(bin->end >= bin->limit)) {
        if (Small || !make_way(*cache, object.slab->bin)) return nullptr;
      }
      bin->freed()[bin->end] = slot;
      return &cache->random;
    };
    if (!Steps::template give_back<Small>(object, find_place)) return false;
    store_release(bin->end, bin->end + 1);
    return true;
  }

  template <bool Small>
  static STICKY_INLINE void* take(Cache& cache, BinId id, size_t size) {
    Bin& bin = cache.bin(id);
    Slot slot{};
    const bool contested = Small ? cache.in_crowd : *roots.single_threaded == 0;
    while (STICKY_UNLIKELY(!bin.pop(slot, contested))) {
      if (!refill(cache, id)) return nullptr;
    }
    return use<Small>(cache, slot, slot.slab().slot_size, size);
  }

  static STICKY_NOINLINE void* take_any(Cache& cache, BinId id, size_t size) {
    return take<false>(cache, id, size);
  }

  // In the best class for its size.
  static STICKY_INLINE void* take_in(size_t lane, size_t bytes, size_t size) {
    Cache& cache = *this_thread.cache;
    const BinId id = bin_of(lane, class_for(bytes));
    return kHasShortForms && bytes <= kLargestSmallSlot ? take<true>(cache, id, size)
                                                        : take_any(cache, id, size);
  }

  static STICKY_INLINE bool push_any(Cache& cache, const Held& object) {
    const BinId id = object.slab->bin;
    if (!push<false>(&cache, object)) return false;
    if (object.slot_size > kLargestSmallSlot && (cache.until_review -= object.slot_size) < 0)
      review(cache, id);
    return true;
  }

  static STICKY_NOINLINE bool give_back(Cache& cache, Slab& slab, uintptr_t pointer) {
    Held object{};
    return Steps::template find<false>(slab, slab.slot_bytes, pointer, object) &&
           push_any(cache, object);
  }

  static STICKY_NOINLINE bool resize(Slab& slab, uintptr_t pointer, size_t size) {
    Held object{};
    return Steps::template find<false>(slab, slab.slot_bytes, pointer, object) &&
           Steps::resize(object, size);
  }

  // A live object that a thread with a cache may deal with, without the runtime.
  static STICKY_INLINE bool find_plain(void* pointer, Held& object) {
    Span* const span = span_at(address_of(pointer));
    return span != nullptr && this_thread.cache_is_ready &&
           Steps::template find<false>(*span, span->slot_bytes, address_of(pointer), object) &&
           load_relaxed(object.slab->pins) == 0;
  }

  static STICKY_NOINLINE void* allocate_in(size_t size, uintptr_t caller,
                                           AllocateOtherwise* otherwise, Domain domain) {
    if (this_thread.countdown <= 0 || !this_thread.cache_is_ready || size > kLargestSize)
      return otherwise(size, caller);
    void* const object = take_in(lane_for(domain, caller), bytes_for(size), size);
    if (STICKY_UNLIKELY(object == nullptr)) return otherwise(size, caller);
    this_thread.countdown--;
    return object;
  }

  static STICKY_INLINE void* allocate_any(size_t size, uintptr_t caller,
                                          AllocateOtherwise* otherwise) {
    this_thread.countdown++;
    return allocate_in(size, caller, otherwise, kOrdinaryDomain);
  }

  template <bool Partitioned>
  static STICKY_PINNED void* allocate(size_t size, uintptr_t caller, AllocateOtherwise* otherwise) {
    if (STICKY_LIKELY(--this_thread.countdown >= 0) && kHasShortForms &&
        STICKY_LIKELY(size < this_thread.short_below)) {
      constexpr size_t kStride = offset_of(1) - offset_of(0);
      const size_t slot_size = align_up(bytes_for(size), 16);
      Cache& cache = *this_thread.cache;
      Bin& bin = cache.bin_at((Partitioned ? partition_of(caller) * kLaneBytes : 0) +
                              (slot_size * (kStride / 16)) + offset_of(0) - kStride);
      if (Slot slot{}; STICKY_LIKELY(bin.pop(slot, false)))
        return use<true>(cache, slot, slot_size, size);
    }
    return allocate_any(size, caller, otherwise);
  }

  static STICKY_NOINLINE void release_any(void* pointer, size_t size, ReleaseOtherwise* otherwise) {
    Held object{};
    if (pointer != nullptr && !(find_plain(pointer, object) && size <= object.size() &&
                                push_any(*this_thread.cache, object))) {
      otherwise(pointer, size);
    }
  }

  template <bool Sized>
  static STICKY_PINNED void release(void* pointer, size_t size, ReleaseOtherwise* otherwise) {
    if (!Sized) size = 0;
    Span* const span = span_at(address_of(pointer));
    Held object{};
    if (!kHasShortForms || STICKY_UNLIKELY(span == nullptr) ||
        !Steps::template find<true>(*span, load_relaxed(span->small_bytes), address_of(pointer),
                                    object) ||
        STICKY_UNLIKELY(size > object.size())) {
      return release_any(pointer, size, otherwise);
    }
    if (STICKY_UNLIKELY(!push<true>(nullptr, object))) release_any(pointer, 0, otherwise);
  }

  static void* reallocate(void* pointer, size_t size, uintptr_t caller,
                          ReallocateOtherwise* otherwise) {
    Held old{};
    if (size > kLargestSize || !find_plain(pointer, old)) return otherwise(pointer, size, caller);
    if (may_stay(old.slot_size, old.size(), size))
      return Steps::resize(old, size) ? pointer : otherwise(pointer, size, caller);
    const bool in_steps = is_small_step(old.size(), size);
    if (in_steps && size >= kLeastBusyGrowth) return otherwise(pointer, size, caller);
    const size_t bytes = with_room(bytes_for(size), in_steps);
    Cache& cache = *this_thread.cache;
    void* const moved = take_in(old.slab->bin / kBinsPerLane, bytes, size);
    if (moved == nullptr) return otherwise(pointer, size, caller);
    os::copy_bytes(moved, pointer, std::min(size, old.size()));
    const bool small = kHasShortForms && old.slot_size <= kLargestSmallSlot && Steps::is_snug(old);
    if (STICKY_LIKELY((small && push<true>(nullptr, old)) ||
                      give_back(cache, *old.slab, old.pointer)))
      return moved;
    give_back(cache, static_cast<Slab&>(*span_at(address_of(moved))), address_of(moved));
    return otherwise(pointer, size, caller);
  }
};

template <size_t Width>
Core core_for_settings() {
  const bool wide = roots.redzone == tag::kGranule;
  return with_carrier([&]<typename Narrow, typename Wide>() {
    return wide ? Calls<Wide, 16, Width>::core()
                : Calls<Narrow, Narrow::kLeastRedzone, Width>::core();
  });
}

}  // namespace
}  // namespace sticky::heap
