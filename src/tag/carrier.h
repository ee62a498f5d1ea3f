// How tags are carried in this process. Fixed at the first allocation.
#pragma once

#include "os/sealed.h"

namespace sticky::tag {

enum class Carrier : uint8_t { redzone, mte, alias };

// In `alias`, the heap is mapped 16 times in a row; tag 0 is the allocator's own view.
#ifdef STICKY_THREAD_SANITIZER
constexpr unsigned kAliasTagShift = 34;  // it leaves no room for more
#else
constexpr unsigned kAliasTagShift = 37;
#endif
constexpr size_t kAliasSize = size_t{1} << kAliasTagShift;
constexpr unsigned kMteTagShift = 56;
constexpr size_t kGranule = 16;

// The carrier that is native to this CPU, for inline paths that leave the other to the general
// ones.
#if defined(__aarch64__)
constexpr unsigned kTagShift = kMteTagShift;
#else
constexpr unsigned kTagShift = kAliasTagShift;
#endif
constexpr uintptr_t kTagBits = uintptr_t{15} << kTagShift;
constexpr unsigned tag_of_tagged(uintptr_t pointer) { return (pointer >> kTagShift) & 15; }

// A granule of guard bytes.
using Pattern = uint64_t __attribute__((vector_size(16)));

struct CarrierRoots {
  uint64_t wipe;  // the pattern of freed slots
  Carrier carrier;
  bool repeated_guard_byte;  // every pattern is one byte, for -fsticky=bounds
  bool has_wide_vectors;     // x86-64: AVX2, and BMI2 with it
  bool synchronous;          // mte: faults are precise
  unsigned tag_block_size;   // mte: the bytes that DC GVA tags, or 0
  // alias: where the views start, aligned to 16 * kAliasSize; else 0.
  uintptr_t window;
  // alias: a byte for each granule of one view. A live granule holds its tag, plus 16 times the
  // number of its trailing bytes that are not the object's. 0 means "ask the metadata".
  uint8_t* shadow;
};
extern STICKY_HIDDEN os::Sealed<CarrierRoots> roots;

// Sets the carrier and draws the wipe. `mte` and `alias` must have been started first.
void choose_carrier(Carrier carrier, bool repeated_guard_byte);

STICKY_INLINE bool in_window(uintptr_t pointer) {
  return roots.window != 0 && pointer - roots.window < 16 * kAliasSize;
}

// The address that all pointers to a byte have in common.
STICKY_INLINE uintptr_t untagged(uintptr_t pointer) {
#if defined(__aarch64__)
  pointer &= (uintptr_t{1} << kMteTagShift) - 1;
#endif
  return in_window(pointer) ? pointer & ~(uintptr_t{15} << kAliasTagShift) : pointer;
}

STICKY_INLINE unsigned tag_of(uintptr_t pointer) {
  if (roots.carrier == Carrier::mte) return (pointer >> kMteTagShift) & 15;
  return in_window(pointer) ? (pointer >> kAliasTagShift) & 15 : 0;
}

// `address` is untagged, and `tag` is 0 unless its memory carries tags.
STICKY_INLINE uintptr_t with_tag(uintptr_t address, unsigned tag) {
  return address |
         (uintptr_t{tag} << (roots.carrier == Carrier::mte ? kMteTagShift : kAliasTagShift));
}

}  // namespace sticky::tag
