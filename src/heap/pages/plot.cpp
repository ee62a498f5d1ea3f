#include "heap/pages/plot.h"

#include <utility>

#include "heap/pages/pages.h"

namespace sticky::heap {
namespace {

using os::Guard;
using os::Outcome;
using os::Protection;

// Markers cost page tables, so a plot above this gets none.
constexpr size_t kLargestMarked = kGiB;

void set_open(Plot& plot, const Extent& open) {
  if (plot.ground == Ground::apart) {
    add_relaxed(pages().mapped_bytes, open.size - plot.open.size);
    os::count_mappings((open ? 1 : 0) - (plot.open ? 1 : 0));
  }
  store_relaxed(plot.open.base, open.base);
  store_relaxed(plot.open.size, open.size);
}

bool cover(const Plot& plot, const Extent& pages) {
  const uintptr_t start = in_view(plot, pages.base);
  return !pages ||
         (plot.fence == Guard::marker
              ? os::install_marker(start, pages.size)
              : plot.fence == Guard::mapping && os::protect(start, pages.size, Protection::none));
}

bool uncover(const Plot& plot, const Extent& pages) {
  return plot.fence == Guard::marker
             ? backing_of(plot.ground).unmark(plot, pages)
             : plot.fence == Guard::none ||
                   os::protect(in_view(plot, pages.base), pages.size, plot.protection);
}

// Closes all of a plot in the commons but `open`. A marker takes a private page away, so there are
// none where the program keeps its memory.
void lay_guard(Plot& plot, const Extent& open) {
  STICKY_ASSERT(plot.fence == Guard::none);
  const Extent front = Extent::between(plot.extent.base, open ? open.base : plot.extent.end());
  const Extent rear = Extent::between(open ? open.end() : plot.extent.end(), plot.extent.end());
  const bool may_mark =
      plot.extent.size <= kLargestMarked && (!keeps_memory() || plot.ground == Ground::window);
  for (const Guard guard : {Guard::marker, Guard::mapping}) {
    if (guard == Guard::marker ? !may_mark : os::mappings_left() < os::kMappingsOfAGuard) continue;
    plot.fence = guard;
    if (!cover(plot, front)) continue;
    // With half a guard the plot is still to be cleared as one that has all of it.
    if (guard == Guard::mapping) os::count_mappings(os::kMappingsOfAGuard);
    os::insist([&] { return cover(plot, rear); });
    return;
  }
  plot.fence = Guard::none;
}

// A large object can do with its guard bytes. Any other is here for its guard pages.
bool enter(Plot& plot, const Request& request) {
  if (!backing_of(plot.ground).enter(plot, request)) return false;
  if (plot.ground == Ground::apart) {
    if (!os::huge_pages_allowed()) os::avoid_huge_pages(plot.open.base, plot.open.size);
    return true;
  }
  if (plot.fence == Guard::none) lay_guard(plot, plot.open);
  return plot.fence != Guard::none || request.use == Use::large;
}

// Without a guard, a stale pointer may have written to any of these pages.
void make_zero(const Plot& plot, const Extent& pages) {
  if (pages && !backing_of(plot.ground).purge(pages)) zero_written_pages(pages.base, pages.size);
}

void close_apart(Plot& plot) {
  const Extent mapped = plot.alteration == Alteration::breached ? plot.extent : plot.open;
  if (!mapped || os::insist([&] { return os::unmap(mapped.base, mapped.size); })) {
    plot.alteration = Alteration::none;
    return set_open(plot, {});
  }
  // The plot stays open, and clear_plot() tries again.
  (void)os::discard(plot.open.base, plot.open.size);
  (void)os::protect(plot.open.base, plot.open.size, Protection::none);
}

}  // namespace

bool start_plot(Plot& plot, const Extent& open, const Extent& fresh, const Request& request) {
  set_open(plot, open);
  if (plot.ground != Ground::apart) {
    make_zero(plot,
              Extent::between(open.base, fresh ? std::min(fresh.base, open.end()) : open.end()));
  }
  return enter(plot, request);
}

Outcome reopen_plot(Plot& plot, const Extent& open, const Request& request) {
  if (plot.ground == Ground::joined && plot.fence == Guard::marker &&
      plot.alteration == Alteration::none) {
    // The markers have kept the pages away, and can stay around the new ones.
    if (!uncover(plot, open)) return Outcome::refused;
    set_open(plot, open);
    return enter(plot, request) ? Outcome::done : Outcome::refused;
  }
  if (!clear_plot(plot)) return Outcome::refused;
  if (plot.ground == Ground::apart) {
    const Outcome outcome = os::map_at(open.base, open.size, plot.protection, true);
    if (outcome != Outcome::done) return outcome;
  }
  return start_plot(plot, open, {}, request) ? Outcome::done : Outcome::refused;
}

bool move_end(Plot& plot, uintptr_t end) {
  const uintptr_t old_end = plot.open.end();
  const Extent change = Extent::between(std::min(old_end, end), std::max(old_end, end));
  STICKY_ASSERT(end > plot.open.base && end < plot.extent.end());
  if (plot.ground == Ground::apart) {
    if (end > old_end ? !os::enlarge(plot.open.base, plot.open.size, end - plot.open.base)
                      : !os::unmap(change.base, change.size)) {
      return false;
    }
  } else if (end > old_end) {
    if (!uncover(plot, change)) return false;
    make_zero(plot, change);
  } else {
    if (plot.alteration != Alteration::none) return false;
    make_zero(plot, change);
    cover(plot, change);
  }
  set_open(plot, Extent::between(plot.open.base, end));
  return true;
}

bool move_plot(Plot& from, Plot& to, size_t size) {
  STICKY_ASSERT(from.ground == Ground::apart && to.ground == Ground::apart);
  STICKY_ASSERT(size > from.open.size && to.open.base + size < to.extent.end());
  const uintptr_t place = to.open.base;
  close_apart(to);
  if (to.open || from.alteration == Alteration::breached || !os::is_unmapped(place, size) ||
      !os::enlarge(from.open.base, from.open.size, size, place)) {
    return false;
  }
  set_open(from, {});
  set_open(to, {place, size});
  to.alteration = std::exchange(from.alteration, Alteration::none);
  return true;
}

void close_plot(Plot& plot, bool accessible) {
  if (plot.ground == Ground::apart) return close_apart(plot);
  if (!plot.open) return;
  // A file that is still mapped there must not be zeroed, nor lie under a later object.
  if (!backing_of(plot.ground).restore(plot)) return set_open(plot, {});
  if (plot.alteration != Alteration::breached) plot.alteration = Alteration::none;
  // On private memory, markers purge as well. Other pages are zeroed while they can be written.
  const bool cover_purges = plot.ground != Ground::window && plot.fence == Guard::marker;
  if (!cover_purges) make_zero(plot, plot.open);
  const bool covered = !accessible && !keeps_memory() && cover(plot, plot.open);
  if (cover_purges && !covered) make_zero(plot, plot.open);
  const Extent was_open = plot.open;
  set_open(plot, {});
  if (covered || accessible ||
      (keeps_memory() && plot.fence == Guard::mapping && cover(plot, was_open)))
    return;
  // The old guard cannot be extended, so it must not be taken to cover these pages.
  if (plot.fence == Guard::marker && plot.ground == Ground::joined)
    plot.alteration = Alteration::breached;
}

void rest_plot(Plot& plot) {
  if (plot.ground == Ground::window) cover(plot, plot.open);
}

bool wake_plot(Plot& plot, const Request& request) {
  return plot.ground != Ground::window || (clear_plot(plot) && enter(plot, request));
}

bool clear_plot(Plot& plot) {
  if (plot.ground == Ground::apart) {
    close_apart(plot);
    return !plot.open;
  }
  if (!backing_of(plot.ground).leave(plot)) return false;
  plot.fence = Guard::none;
  plot.alteration = Alteration::none;
  plot.own_tag = 0;
  return true;
}

bool breach_plot(Plot& plot, uintptr_t pointer) {
  const Extent page{align_down(tag::untagged(pointer), os::page_size()), os::page_size()};
  const bool was_breached =
      std::exchange(plot.alteration, Alteration::breached) == Alteration::breached;
  if (plot.ground != Ground::window) {
    return plot.ground == Ground::apart && !was_breached
               ? os::map_at(page.base, page.size, Protection::read_write) == Outcome::done
               : os::remap(page.base, page.size, Protection::read_write);
  }
  return uncover(plot, page) &&
         os::protect(in_view(plot, page.base), page.size, Protection::read_write);
}

void guard_plot_again(Plot& plot, bool resting) {
  if (plot.ground != Ground::window || plot.own_tag == 0) return;
  os::forget_guard(std::exchange(plot.fence, Guard::none));
  lay_guard(plot, resting ? Extent{} : plot.open);
}

}  // namespace sticky::heap
