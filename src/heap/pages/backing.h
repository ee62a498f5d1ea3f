// Backings: the memory under each carrier of tags. Whatever differs between carriers below a slot's
// own steps is here, so that the rest of the heap never asks which one it has.
#pragma once

#include "heap/map/span.h"
#include "heap/roots.h"

namespace sticky::heap {

// A bit for each tag.
using TagSet = uint16_t;

// Private memory without tags, for `redzone`. The other two change what they must. Addresses are
// untagged unless they are called pointers. What needs the page lock says so.
class Backing {
 public:
  struct Traits {
    Ground ground = Ground::joined;  // of its commons
    os::Protection protection = os::Protection::read_write;
    bool slot_tags = false;    // each slot has a tag
    bool memory_tags = false;  // which the memory itself carries, and loses with its pages
  };
  const Traits traits;

  constexpr explicit Backing(const Traits& traits) : traits(traits) {}

  [[nodiscard]] virtual bool start() const { return true; }

  // Addresses, under the page lock.

  // New ones for the commons, or 0.
  [[nodiscard]] virtual uintptr_t grow(size_t size, bool for_slabs) const;
  // Takes vacant ones away, and brings them back.
  [[nodiscard]] virtual bool unmap(const Extent& extent) const;
  [[nodiscard]] virtual os::Outcome map(const Extent& extent) const;
  // Whether a refused request for `size` bytes could be met if the heap gave up `unused` ones.
  [[nodiscard]] virtual bool lacks_only(size_t size, size_t unused) const;

  // Pages.

  // Gives them back to the system, unless the program keeps its memory. They have tag 0
  // afterwards. True if they are known to be zero too.
  virtual bool purge(const Extent& extent) const;
  // Zeroes any range, without making an untouched page take memory.
  virtual void zero(uintptr_t pointer, size_t size) const;

  // Slabs, under the page lock.

  // Gives a new chunk the pages that it is to have.
  virtual void back_chunk(const Extent& chunk, bool huge) const;
  // Makes the first page of the unit behind a chunk inaccessible.
  [[nodiscard]] virtual os::Guard guard_chunk(uintptr_t unit) const;
  // Before a slab is laid on purged pages.
  [[nodiscard]] virtual bool open_for_slab(const Extent& /*extent*/) const { return true; }
  // The tags that stale pointers into an extent may have.
  [[nodiscard]] virtual TagSet last_tags(const Extent& /*extent*/) const { return 0; }
  // When an empty slab is made blank, and when such slabs have been purged.
  virtual void leave_slab(Slab& /*slab*/) const {}
  virtual void close_slabs(const Extent& /*extent*/) const {}

  // Plots.

  // Under the page lock: sets `own_tag` for the next object, whose size is in `request`.
  [[nodiscard]] virtual bool enter(Plot& /*plot*/, const Request& /*request*/) const {
    return true;
  }
  // Under the page lock: takes the guard off all of a closed plot.
  [[nodiscard]] virtual bool leave(Plot& plot) const;
  // Takes guard markers off some pages.
  [[nodiscard]] virtual bool unmark(const Plot& plot, const Extent& pages) const;
  // Undoes what the program has done to the open pages. False if they are still not the heap's.
  [[nodiscard]] virtual bool restore(Plot& plot) const;

  // Tags.

  // Makes the tag of `pointer` that of an object with `size` bytes, in a place with `capacity`.
  virtual void lay_tag(uintptr_t /*pointer*/, size_t /*size*/, size_t /*capacity*/) const {}
  // The same for a live large object. False if its memory cannot carry tags.
  [[nodiscard]] virtual bool retag(Plot& /*plot*/, uintptr_t /*pointer*/, size_t /*size*/) const {
    return false;
  }
  // For a part of a large object that is about to be freed or changed.
  virtual void unshade(uintptr_t /*address*/, size_t /*size*/) const {}
};

// Sets the two backings in the roots, for the carrier in force.
void choose_backings();

STICKY_INLINE const Backing& backing() { return *roots.backing; }
STICKY_INLINE const Backing& backing_of(Ground ground) {
  return ground == Ground::window ? *roots.backing : *roots.private_backing;
}

// Zeroes those pages of a range that do not read as zero.
void zero_written_pages(uintptr_t pointer, size_t size);

}  // namespace sticky::heap
