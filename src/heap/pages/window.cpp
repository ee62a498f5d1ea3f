#include "heap/pages/window.h"

#include <sys/mman.h>

#include <utility>

#include "heap/map/span_map.h"
#include "heap/pages/pages.h"
#include "os/random.h"
#include "tag/alias.h"

namespace sticky::heap {
namespace {

using Unit = Window::Unit;

Unit& unit_at(uintptr_t address) {
  return pages().window.units[(address - tag::roots.window) / kUnit];
}

template <typename Visit>
void each_unit(const Extent& extent, Visit visit) {
  for (uintptr_t at = extent.base; at < extent.end(); at += kUnit) visit(unit_at(at));
}

// For each of `tags`, visits the runs of units whose `field` has that tag.
template <typename Visit>
void each_run(const Extent& extent, TagSet Unit::* field, TagSet tags, Visit visit) {
  for (unsigned tag = 1; tag < tag::kTagCount; tag++) {
    const auto has_tag = [&](uintptr_t at) { return ((unit_at(at).*field & tags) >> tag) & 1; };
    for (uintptr_t at = extent.base; at < extent.end(); at += kUnit) {
      const uintptr_t start = at;
      while (at < extent.end() && has_tag(at)) at += kUnit;
      if (at != start) visit(Extent{start, at - start}, tag);
    }
  }
}

void note_closed(const Extent& extent, unsigned tag) {
  each_unit(extent, [&](Unit& unit) { unit.closed |= 1U << tag; });
}

bool unmark_view(const Extent& extent, unsigned tag) {
  return os::remove_guard(tag::with_tag(extent.base, tag), extent.size, os::Guard::marker, {});
}

bool open_views(const Extent& extent, TagSet tags) {
  bool opened = true;
  each_run(extent, &Unit::closed, tags, [&](const Extent& run, unsigned tag) {
    const bool done = unmark_view(run, tag);
    if (done) each_unit(run, [&](Unit& unit) { unit.closed &= ~(1U << tag); });
    opened &= done;
  });
  return opened;
}

// One piece of shared memory with a view for each tag. Its addresses are never unmapped. A view is
// taken away from memory that is freed, until an object there has that tag again.
class SharedBacking final : public Backing {
 public:
  constexpr SharedBacking() : Backing({.ground = Ground::window, .slot_tags = true}) {}

  [[nodiscard]] bool start() const override {
    constexpr size_t kStartingPlaces = 4096;
    pages().window = {
        static_cast<Unit*>(os::map_metadata(tag::kAliasSize / kUnit * sizeof(Unit))),
        {tag::roots.window + ((1 + (os::random() % kStartingPlaces)) * os::kHugePageSize), 0}};
    return pages().window.units != nullptr;
  }

  // Large objects must leave the last sixteenth to the slabs.
  [[nodiscard]] uintptr_t grow(size_t size, bool for_slabs) const override {
    Extent& used = pages().window.used;
    const uintptr_t base = used.end();
    const uintptr_t limit = tag::roots.window + (tag::kAliasSize / 16 * (for_slabs ? 16 : 15));
    if (base + size >= limit || !prepare_map(base, size)) return 0;
    os::suggest(base, size, MADV_DODUMP);
    store_relaxed(used.size, used.size + size);
    return base;
  }

  [[nodiscard]] bool unmap(const Extent& /*extent*/) const override { return true; }
  [[nodiscard]] os::Outcome map(const Extent& /*extent*/) const override {
    return os::Outcome::done;
  }
  [[nodiscard]] bool lacks_only(size_t size, size_t unused) const override {
    return size <= unused;
  }

  bool purge(const Extent& extent) const override {
    if (keeps_memory()) return false;
    tag::alias::release_pages(extent.base, extent.size);
    return true;
  }

  void zero(uintptr_t pointer, size_t size) const override {
    keeps_memory() ? zero_written_pages(pointer, size) : os::clear_pages(pointer, size, true);
  }

  // A view with guard markers in it cannot map a huge page.
  void back_chunk(const Extent& chunk, bool huge) const override {
    unit_at(chunk.base).starts_huge_page = huge;
    if (huge && open_views(chunk, UINT16_MAX)) tag::alias::make_huge_page(chunk.base);
  }

  // Half of the budget for mappings is left to the plots.
  [[nodiscard]] os::Guard guard_chunk(uintptr_t address) const override {
    Unit& unit = unit_at(address);
    os::count_mappings(-os::kMappingsOfAGuard *
                       std::popcount(std::exchange(unit.mapped_guards, 0)));
    unit.ends_chunk = true;
    const bool by_mappings = os::mappings_left() >= os::mapping_budget() / 2;
    for (unsigned tag = 1; tag < tag::kTagCount; tag++) {
      const uintptr_t page = tag::with_tag(address, tag);
      if (!os::install_marker(page, os::page_size()) && by_mappings &&
          os::install_guard_keeping_pages(page, os::page_size()) == os::Guard::mapping) {
        unit.mapped_guards |= 1U << tag;
      }
    }
    return os::Guard::none;
  }

  [[nodiscard]] bool open_for_slab(const Extent& extent) const override {
    return open_views(extent, UINT16_MAX);
  }

  [[nodiscard]] TagSet last_tags(const Extent& extent) const override {
    TagSet tags = 0;
    each_unit(extent, [&](const Unit& unit) { tags |= unit.last; });
    return tags;
  }

  void leave_slab(Slab& slab) const override {
    TagSet tags = 0;
    for (size_t index = 0; index < slab.slot_count; index++) tags |= 1U << slab.tags[index];
    // Slots that were never used still lie over what was there before.
    if ((tags & 1) != 0) tags |= slab.inherited_tags;
    each_unit(slab.extent, [&](Unit& unit) { unit.last = tags & ~1U; });
  }

  void close_slabs(const Extent& extent) const override {
    each_run(extent, &Unit::last, UINT16_MAX, [](const Extent& run, unsigned tag) {
      if (os::install_marker(tag::with_tag(run.base, tag), run.size)) note_closed(run, tag);
    });
  }

  bool enter(Plot& plot, const Request& request) const override {
    const tag::Plan& plan = plan_of(request.domain);
    const size_t place = os::random();
    plot.own_tag =
        plan.tag(place, plan.draw_generation(place, last_tags(plot.extent), os::random()));
    return open_views(plot.extent, 1U << plot.own_tag);
  }

  // Markers cost no mapping, so the view stays away.
  bool leave(Plot& plot) const override {
    if (plot.own_tag == 0 || plot.alteration == Alteration::replaced) return plot.own_tag == 0;
    const uintptr_t view = tag::with_tag(plot.extent.base, plot.own_tag);
    if (plot.alteration == Alteration::breached) {
      purge(plot.extent);
      if (!os::protect(view, plot.extent.size, traits.protection)) return false;
    }
    each_unit(plot.extent, [&](Unit& unit) { unit.last = 1U << plot.own_tag; });
    if (plot.fence == os::Guard::marker) note_closed(plot.extent, plot.own_tag);
    return plot.fence == os::Guard::marker ||
           os::remove_guard(view, plot.extent.size, plot.fence, traits.protection);
  }

  [[nodiscard]] bool unmark(const Plot& plot, const Extent& pages) const override {
    return unmark_view(pages, plot.own_tag);
  }

  // The object's view is mapped again from view 0, which the program never sees.
  bool restore(Plot& plot) const override {
    const uintptr_t view = tag::with_tag(plot.open.base, plot.own_tag);
    if (!os::insist([&] { return os::map_again(plot.open.base, plot.open.size, view); })) {
      (void)os::protect(view, plot.open.size, traits.protection);
      return plot.alteration != Alteration::replaced;
    }
    os::suggest(view, plot.open.size, MADV_DONTDUMP);
    return true;
  }

  void lay_tag(uintptr_t pointer, size_t size, size_t /*capacity*/) const override {
    tag::alias::shade(pointer, size);
  }

  // Checked code lays a large object's shadow as it gets there.
  bool retag(Plot& plot, uintptr_t pointer, size_t size) const override {
    const os::Locked locked(pages().lock);
    unshade(tag::untagged(pointer), size);
    return open_views(plot.extent, 1U << tag::tag_of(pointer));
  }

  void unshade(uintptr_t address, size_t size) const override {
    tag::alias::unshade(address, size);
  }
};

constexpr SharedBacking kShared;

}  // namespace

const Backing& shared_backing() { return kShared; }

void make_huge_pages_of(uintptr_t copy) {
  const Extent& used = pages().window.used;
  for (uintptr_t at = used.base; at < used.end(); at += os::kHugePageSize) {
    if (unit_at(at).starts_huge_page && span_at(at)->kind == SpanKind::slab)
      tag::alias::make_huge_page(at - tag::roots.window + copy);
  }
}

void close_views_again() {
  const Extent& used = pages().window.used;
  for (uintptr_t at = used.base; at < used.end(); at += kUnit) {
    if (unit_at(at).ends_chunk) (void)kShared.guard_chunk(at);
  }
  os::suggest(used.base, used.size, MADV_DODUMP);
  each_run(used, &Unit::closed, UINT16_MAX, [](const Extent& run, unsigned tag) {
    (void)os::install_marker(tag::with_tag(run.base, tag), run.size);
  });
}

}  // namespace sticky::heap
