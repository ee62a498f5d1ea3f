// The address space of `alias`, and which of its views are open on each unit.
#pragma once

#include "heap/space/huge_pages.h"
#include "heap/space/span.h"

namespace sticky::heap {

// A bit for each tag.
using TagSet = uint16_t;

// Used under the page lock. Addresses are those of view 0.
class Window {
 public:
  [[nodiscard]] bool start();

  // In place of a mapping, for good; 0 if the window is full.
  uintptr_t take(size_t size, size_t alignment, bool huge_pages);
  // Makes the first page of a unit inaccessible in every view that a pointer can have.
  void fence_off(uintptr_t unit);

  // All that was ever taken.
  [[nodiscard]] Extent used() const { return {used_start_, load_relaxed(used_end_) - used_start_}; }

  // Notes the tags that the last objects in an extent had.
  void remember_tags(const Extent& extent, TagSet tags);
  [[nodiscard]] TagSet last_tags(const Extent& extent) const;

  // Takes the views of those tags away, so that the MMU stops stale pointers.
  void retire_last_tags(const Extent& extent);
  // Gives pages back to the system.
  void release_pages(const Extent& extent);
  // Notes that the caller has taken one view away with guard markers.
  void note_retired(const Extent& extent, unsigned tag);
  // Brings views back.
  [[nodiscard]] bool reopen(const Extent& extent, TagSet tags);

  // Before an extent's first use: makes its huge pages, if it is to have them.
  void prepare_pages(const Extent& extent);

  // For a forked child, whose views are new: makes the huge pages of its backing, and then
  // takes away what was taken away.
  void make_huge_pages_of(uintptr_t backing) const;
  void restore_in_child();

 private:
  enum class Huge : uint8_t { never, wanted, made, split };
  struct Unit {
    TagSet last;
    TagSet retired;
    TagSet mapped_guards;  // the views in which fence_off has made a mapping
    bool fenced_off;
    Huge huge;  // kept in the first unit of each huge page
  };

  [[nodiscard]] Unit& unit_at(uintptr_t address) const;
  void try_huge_page(uintptr_t page);
  template <typename Visit>
  void each_run(const Extent& extent, TagSet Unit::* field, unsigned tag, Visit visit) const;

  Unit* units_ = nullptr;
  HugePagePolicy huge_pages_;
  uintptr_t used_start_ = 0;
  uintptr_t used_end_ = 0;
};

// A guard in one view. Nobody reads those from the outside, so here markers come first.
os::Guard guard_in_view(uintptr_t start, size_t size);

}  // namespace sticky::heap
