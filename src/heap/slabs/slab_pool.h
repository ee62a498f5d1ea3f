// Memory for slabs. An empty slab rests in its bin, with its guards and tags, until another bin
// takes its pages or they are purged. It is checked at that moment, and never lies about in a state
// that could not be. Under `strict` it stays bound to its bin even without pages.
#pragma once

#include "heap/pages/pages.h"
#include "heap/slabs/bin.h"

namespace sticky::heap {

// Used under the page lock.
class SlabPool {
 public:
  [[nodiscard]] bool start();

  // An empty slab, or null.
  Slab* take(BinId bin);
  void give(Slab& slab);

  // Purges resting slabs for as long as those are what is due.
  void purge_due();
  // Purges the pages of a slab in use that only free slots touch. With `unmap`, their addresses and
  // slots go too. Needs its arena's lock as well.
  void purge_between_objects(Slab& slab, bool unmap);
  // Purges the addresses that no slab has. `every_mapping` is for want of memory.
  void purge_addresses(bool every_mapping);
  // Lets the addresses of purged slabs leave their bins.
  void give_up_addresses();

  // For a walk that is done a little at a time. It moves on from a slab that goes.
  Slab* cursor = nullptr;
  void rewind() { cursor = all_.front(); }
  template <typename Visit>
  void for_each(Visit visit) const {
    all_.for_each(visit);
  }
  [[nodiscard]] const char* validate() const;

 private:
  struct Lists {
    SpanList<Slab> resting;
    SpanList<Slab> bound;
    Purged purged;
  };

  Addresses& addresses_for(BinId bin);
  void wake(Slab& slab);
  Extent dissolve(Slab& slab);
  Extent recycle(size_t size, const Addresses& addresses);
  Slab* build(BinId bin);

  Lists* bins_ = nullptr;
  AllSpans<Slab> all_;
  Addresses* addresses_ = nullptr;  // for each domain, dense and sparse
};

}  // namespace sticky::heap
