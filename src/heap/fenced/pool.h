// The one owner of fenced pages: for large objects, samples and isolated objects.
//
// A freed object's addresses wait in a quarantine, inaccessible, so that stale pointers fault and
// can be explained. Its pages need not wait with them. Faulting in fresh ones costs several times
// as much as clearing these, so they are kept for a while, and moved under the next object.
#pragma once

#include "heap/roots.h"
#include "heap/space/address_pool.h"

namespace sticky::heap {

// Used under the page lock.
class FencedPool {
 public:
  // No request is larger, which bounds the map of one object and keeps sums from overflowing.
  static constexpr size_t kLargestObject = size_t{1} << 42;
  // Each run of moved pages is a mapping.
  static constexpr unsigned kMostMoves = 8;

  void start();

  // A closed span whose `open` has `bytes`, or null. The first `dirty` of them hold old data.
  Fenced* take(const Request& request, size_t bytes, bool may_inherit, size_t& dirty);
  // Makes a span reach at least to `end`, where it stands.
  [[nodiscard]] bool stretch(Fenced& object, uintptr_t end);
  // Counts an object that is about to be live or has just ceased to be.
  void account(const Fenced& object, int sign);
  // Needs no lock.
  void account_resize(size_t gained) { add_relaxed(group_of(Use::large).live_bytes, gained); }
  // Takes a freed object, which is closed unless it is tolerated.
  void give(Fenced& object);
  // Takes back a span that never came to life, or whose quarantine is over.
  void cancel(Fenced& object);

  // Whether a freed object may keep so many bytes of pages.
  [[nodiscard]] static bool may_keep(const Fenced& object, size_t bytes);
  // Sets the closed pages that a span keeps, and returns those that it had.
  Extent keep(Fenced& object, const Extent& pages);
  // Whether an object was filled says whether the next of its size is worth huge pages.
  void note_use(size_t bytes, bool filled);
  // Moves kept pages to fresh addresses. Returns how many bytes it had.
  size_t lend(const Extent& to);

  // As SlabPool's.
  size_t shed(size_t bytes);
  bool decay(uint64_t now_ms);
  void trim(bool exhausted);

  template <typename Visit>
  void for_each(Visit visit) const {
    all_.for_each(visit);
  }
  void add_statistics(Statistics& total) const;
  [[nodiscard]] bool is_scarce() const;
  [[nodiscard]] const char* validate() const;

 private:
  // The objects of one use.
  struct Group {
    size_t live;
    size_t live_bytes;
    size_t page_bytes;
    SpanList<Fenced> quarantine;
    size_t waiting;
    size_t waiting_bytes;
  };

  Group& group_of(Use use) { return groups_[static_cast<size_t>(use)]; }
  AddressPool& addresses_for(Use use, Domain domain, Fence fence);
  bool choose_fence(Use use, bool filled, Fence& fence);
  Fenced* take_fresh(const Request& request, Fence fence, size_t bytes, size_t room, bool huge);
  Fenced* take_old_view(const Request& request, size_t bytes);
  Fenced* take_hollow(const Request& request, size_t bytes);
  Fenced* find_donor(size_t bytes, bool largest) const;
  size_t inherit(Fenced& donor, uintptr_t to, size_t most);
  size_t drop_pages(Fenced& object, size_t bytes);
  void leave_quarantine(Fenced& object);
  void shorten(Fenced& object);
  void release_mappings(Fenced& object);

  AllSpans<Fenced> all_;
  Group groups_[4];
  SpareSpans<Fenced> keepers_;
  size_t kept_bytes_;
  uint8_t filled_[64];           // for each doubling of size, how many more are expected to be
  AddressPool addresses_[2][3];  // by isolation and by fence
};

STICKY_INLINE FencedPool& fenced_pool() { return *roots.fenced; }

}  // namespace sticky::heap
