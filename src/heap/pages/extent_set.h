// A set of free extents, which joins neighbours and finds a close fit in constant time.
#pragma once

#include "heap/map/span.h"

namespace sticky::heap {

// Used under the page lock.
class ExtentSet {
 public:
  void holds_unmapped_addresses() { unmapped_ = true; }

  // Adds an extent, whose map entries it takes over, and returns what that has grown into. Needs
  // one spare descriptor.
  Vacancy& insert(Extent extent);
  // Cuts `size` bytes from the start of an extent, or returns an empty one.
  Extent take(size_t size);
  Extent cut(Vacancy& vacancy, size_t size);
  // Takes a whole extent out.
  Extent remove(Vacancy& vacancy);
  // The extent of this set that starts or ends in the unit at `address`, or null.
  [[nodiscard]] Vacancy* member_at(uintptr_t address) const;
  // One of at least `size` bytes, or null.
  [[nodiscard]] Vacancy* find_fit(size_t size) const;

  // The visitor may remove the extent that it is given.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& list : lists_) list.for_each(visit);
  }
  [[nodiscard]] const char* validate() const;

 private:
  // One list for each size up to 32 units, then one for each doubling.
  static constexpr size_t kListCount = 64;
  static size_t list_for(size_t size);

  Vacancy& add(const Extent& extent);

  SpanList<Vacancy> lists_[kListCount];
  uint64_t occupied_ = 0;
  bool unmapped_ = false;
};

}  // namespace sticky::heap
