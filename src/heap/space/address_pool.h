// Address space for one purpose, taken from the system in steps.
#pragma once

#include "heap/space/extent_set.h"
#include "heap/space/huge_pages.h"

namespace sticky::heap {

// Used under the page lock.
class AddressPool {
 public:
  struct Traits {
    os::Protection protection;
    bool in_window;   // of `alias`
    bool for_slabs;   // so its steps are chunks of up to 2 MiB, with something inaccessible between
    bool huge_pages;  // once it is large enough to gain
    bool permanent;   // its addresses never serve anything else
  };
  void configure(const Traits& traits) { traits_ = traits; }

  // `size` is a multiple of kUnit. Empty on failure; else a descriptor for it is sure to be had.
  // What needs a new mapping gets so many unused addresses behind it, as far as that can be done.
  Extent take(size_t size, size_t headroom = 0);
  // Adds the addresses behind an extent to it, if they are free. The caller enters them in the map.
  [[nodiscard]] bool extend(Extent& extent, size_t more);
  // Takes back an extent that has no pages.
  void give(const Extent& extent);
  // Unmaps the mappings that are wholly unused, or every address that is.
  void trim(bool every_address);

  [[nodiscard]] const Traits& traits() const { return traits_; }
  [[nodiscard]] const char* validate() const;

 private:
  Extent take_next(size_t size, size_t headroom);
  bool grow(size_t size, size_t headroom);
  bool add_chunk(size_t size);
  bool wake(size_t size);
  uintptr_t map(size_t size, size_t alignment, size_t gap);
  void back(const Extent& chunk);
  bool unmap(ExtentSet& set, Vacancy& vacancy);
  [[nodiscard]] bool wants_huge_pages() const;

  ExtentSet free_;
  ExtentSet idle_;  // whole mappings, which are inaccessible
  Traits traits_{};
  size_t mapped_ = 0;
  size_t chunks_in_a_row_ = 0;
  HugePagePolicy huge_pages_;
};

}  // namespace sticky::heap
