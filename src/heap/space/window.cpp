#include "heap/space/window.h"

#include <sys/mman.h>

#include <utility>

#include "heap/space/span_map.h"
#include "os/clock.h"
#include "os/random.h"
#include "tag/alias.h"
#include "tag/plan.h"

namespace sticky::heap {

Window::Unit& Window::unit_at(uintptr_t address) const {
  return units_[(address - tag::roots.window) / kUnit];
}

// Visits the runs of units whose `field` has `tag`, as ranges of that tag's view.
template <typename Visit>
void Window::each_run(const Extent& extent, TagSet Unit::* field, unsigned tag, Visit visit) const {
  const auto has_tag = [&](uintptr_t at) { return ((unit_at(at).*field >> tag) & 1) != 0; };
  for (uintptr_t at = extent.base; at < extent.end(); at += kUnit) {
    const uintptr_t start = at;
    while (at < extent.end() && has_tag(at)) at += kUnit;
    if (at != start) visit(Extent{start, at - start}, tag::with_tag(start, tag));
  }
}

bool Window::start() {
  constexpr size_t kStartingPlaces = 4096;
  units_ = static_cast<Unit*>(os::map_metadata(tag::kAliasSize / kUnit * sizeof(Unit)));
  used_start_ = used_end_ =
      tag::roots.window + ((1 + (os::random() % kStartingPlaces)) * os::kHugePageSize);
  return units_ != nullptr;
}

os::Guard guard_in_view(uintptr_t start, size_t size) {
  return os::install_marker(start, size) ? os::Guard::marker
                                         : os::install_guard_keeping_pages(start, size);
}

uintptr_t Window::take(size_t size, size_t alignment, bool huge_pages) {
  const uintptr_t base = align_up(used_end_, alignment);
  if (base + size >= tag::roots.window + tag::kAliasSize || !prepare_map(base, size)) return 0;
  os::advise(used_end_, base + size - used_end_, MADV_DODUMP);
  store_relaxed(used_end_, base + size);
  // The last of them is the spacer behind a chunk.
  for (uintptr_t at = base; huge_pages && at + alignment < used_end_; at += os::kHugePageSize) {
    unit_at(at).huge = Huge::wanted;
  }
  return base;
}

void Window::fence_off(uintptr_t unit) {
  TagSet& mapped = unit_at(unit).mapped_guards;
  os::count_mappings(-os::kMappingsOfAGuard * std::popcount(std::exchange(mapped, 0)));
  unit_at(unit).fenced_off = true;
  // Half of the budget is left to fenced objects.
  if (!os::has_guard_markers() && os::mappings_left() < os::mapping_budget() / 2) return;
  for (unsigned tag = 1; tag < tag::kTagCount; tag++) {
    if (guard_in_view(tag::with_tag(unit, tag), os::page_size()) == os::Guard::mapping)
      mapped |= 1U << tag;
  }
}

void Window::remember_tags(const Extent& extent, TagSet tags) {
  for (uintptr_t at = extent.base; at < extent.end(); at += kUnit) unit_at(at).last = tags;
}

TagSet Window::last_tags(const Extent& extent) const {
  TagSet tags = 0;
  for (uintptr_t at = extent.base; at < extent.end(); at += kUnit) tags |= unit_at(at).last;
  return tags;
}

void Window::note_retired(const Extent& extent, unsigned tag) {
  for (uintptr_t at = extent.base; at < extent.end(); at += kUnit) unit_at(at).retired |= 1U << tag;
}

void Window::retire_last_tags(const Extent& extent) {
  for (unsigned tag = 1; tag < tag::kTagCount; tag++) {
    each_run(extent, &Unit::last, tag, [&](const Extent& run, uintptr_t view) {
      if (os::install_marker(view, run.size)) note_retired(run, tag);
    });
  }
}

void Window::release_pages(const Extent& extent) {
  tag::alias::release_pages(extent.base, extent.size);
  // Releasing part of a huge page splits it. One that is released whole can be made again.
  for (uintptr_t at = align_down(extent.base, os::kHugePageSize); at < extent.end();
       at += os::kHugePageSize) {
    const bool whole = at >= extent.base && at + os::kHugePageSize <= extent.end();
    Huge& huge = unit_at(at).huge;
    if (huge != Huge::never) huge = whole ? Huge::wanted : Huge::split;
  }
}

bool Window::reopen(const Extent& extent, TagSet tags) {
  bool opened = true;
  for (unsigned tag = 1; tag < tag::kTagCount; tag++) {
    if (((tags >> tag) & 1) == 0) continue;
    each_run(extent, &Unit::retired, tag, [&](const Extent& run, uintptr_t view) {
      if (!os::remove_guard(view, run.size, os::Guard::marker, os::Protection::read_write)) {
        opened = false;
        return;
      }
      for (uintptr_t at = run.base; at < run.end(); at += kUnit)
        unit_at(at).retired &= ~(1U << tag);
    });
  }
  return opened;
}

void Window::try_huge_page(uintptr_t page) {
  const size_t in_use = page - used_start_;
  if (!huge_pages_.wants_one(in_use)) {
    unit_at(page).huge = Huge::split;
    return;
  }
  unit_at(page).huge = Huge::made;
  const uint64_t delay = os::nanoseconds_to([&] {
    // A view with guard markers in it cannot map a huge page.
    if (reopen({page, os::kHugePageSize}, UINT16_MAX)) tag::alias::make_huge_page(page);
  });
  huge_pages_.note_arrival(in_use, delay / 1000, HugePagePolicy::kWorthWithAliases);
}

void Window::prepare_pages(const Extent& extent) {
  bool has_small_pages = false;
  for (uintptr_t at = align_down(extent.base, os::kHugePageSize); at < extent.end();
       at += os::kHugePageSize) {
    if (unit_at(at).huge == Huge::wanted) try_huge_page(at);
    has_small_pages |= unit_at(at).huge == Huge::split;
  }
  // A fault also maps the pages around it that exist, so each view then takes one for the slab.
  if (has_small_pages) os::populate(extent.base, extent.size);
}

void Window::make_huge_pages_of(uintptr_t backing) const {
  for (uintptr_t at = used_start_; at < used_end_; at += os::kHugePageSize) {
    if (unit_at(at).huge == Huge::made)
      tag::alias::make_huge_page(at - tag::roots.window + backing);
  }
}

void Window::restore_in_child() {
  for (uintptr_t at = used_start_; at < used_end_; at += kUnit) {
    if (unit_at(at).fenced_off) fence_off(at);
  }
  os::advise(used().base, used().size, MADV_DODUMP);
  for (unsigned tag = 1; tag < tag::kTagCount; tag++) {
    each_run(used(), &Unit::retired, tag,
             [](const Extent& run, uintptr_t view) { (void)os::install_marker(view, run.size); });
  }
}

}  // namespace sticky::heap
