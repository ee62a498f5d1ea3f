// What a free slot holds.
//
//   dense    | the wipe ....................................... | redzone |
//   sparse   | wipe | zero | zero | wipe | ... | the last object's slack | redzone |
//
// A sparse slot is treated in pieces of 4 KiB. One that reads as zero when its object is freed is
// left alone, so that a page which the program never touched never takes memory.
#pragma once

#include "heap/slabs/slab.h"
#include "tag/vectors.h"

namespace sticky::heap {

constexpr size_t kPiece = 4 * kKiB;
static_assert(kLargestSlot / kPiece < 8 * sizeof Residue::wiped);

// A run of whole words that are all alike.
struct Part {
  uintptr_t start;
  size_t size;
  uint64_t word;
};

// Calls `visit` with the number, start and size of each piece, until it returns false.
template <typename Visit>
STICKY_INLINE bool each_piece(uintptr_t pointer, size_t size, Visit visit) {
  const uintptr_t end = pointer + size;
  for (size_t piece = 0; pointer != end; piece++) {
    const uintptr_t next = std::min(align_down(pointer, kPiece) + kPiece, end);
    if (!visit(piece, pointer, next - pointer)) return false;
    pointer = next;
  }
  return true;
}

// Calls `visit` with each part of a free slot in order, until it returns false.
template <typename Visit>
STICKY_INLINE bool each_part(const Slab& slab, size_t index, uintptr_t pointer, Visit visit) {
  size_t end = slab.slot_size - roots.redzone;
  if (!is_sparse(slab.slot_size)) {
    if (end != 0 && !visit(Part{pointer, end, tag::roots.wipe})) return false;
  } else if (const Residue& residue = slab.residues[index]; !residue.fresh) {
    end = residue.end;
    const auto visit_piece = [&](size_t piece, uintptr_t start, size_t size) {
      return visit(Part{start, size, has_bit(residue.wiped, piece) ? tag::roots.wipe : 0});
    };
    if (!each_piece(pointer, end, visit_piece)) return false;
  }
  return end == slab.slot_size || visit(Part{pointer + end, slab.slot_size - end, slab.guard});
}

}  // namespace sticky::heap
