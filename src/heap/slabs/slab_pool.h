// Memory for slabs. An empty slab rests in its bin, with its guards and tags, until another bin
// takes its pages or they go back to the system. It is checked at that moment, and never lies
// about in a state that could not be. Under `strict` it stays in its bin even without pages.
#pragma once

#include "heap/slabs/bin.h"
#include "heap/space/address_pool.h"

namespace sticky::heap {

// Used under the page lock.
class SlabPool {
 public:
  [[nodiscard]] bool start();

  // An empty slab, or null.
  Slab* take(BinId bin);
  void give(Slab& slab);

  // Purges about `bytes`, because memory has grown elsewhere. Returns how much of that is left.
  size_t shed(size_t bytes);
  // Purges a step of what has lain unused. True if there is more.
  bool decay(uint64_t now_ms);
  // Purges everything. Under `strict`, only `exhausted` lets addresses leave their bins.
  void trim(bool exhausted);
  // Purges the pages of a slab in use that only free slots touch. Needs its arena's lock too.
  void thin(Slab& slab);

  // The slabs in turn, for a sweep that is done a little at a time; null after the last.
  Slab* next_in_sweep();
  template <typename Visit>
  void for_each(Visit visit) const {
    all_.for_each(visit);
  }
  [[nodiscard]] size_t active_bytes() const { return active_; }
  [[nodiscard]] size_t spare_bytes() const { return spare_; }
  [[nodiscard]] const char* validate() const;

 private:
  struct Lists {
    SpanList<Slab> resting;
    SpanList<Slab> purged;
    size_t just_purged;
    uint64_t spare_since_ms;  // of the last of those bytes
  };

  AddressPool& addresses_for(BinId bin);
  void wake(Slab& slab);
  Extent dissolve(Slab& slab);
  Extent recycle(size_t size, const AddressPool& addresses);
  bool open_fresh(BinId bin, const Extent& extent);
  Slab* build(BinId bin);
  size_t purge(size_t bytes, uint64_t older_than_ms = UINT64_MAX);

  size_t active_ = 0;
  size_t spare_ = 0;
  // A program whose bins take back what was just purged works in cycles, and may keep that much
  // more.
  size_t cycle_bytes_ = 0;
  Lists* bins_ = nullptr;
  AllSpans<Slab> all_;
  Slab* sweep_ = nullptr;
  SpareSpans<Slab> resting_;
  AddressPool* addresses_ = nullptr;  // for each domain, dense and sparse
};

}  // namespace sticky::heap
