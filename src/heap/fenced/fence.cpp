#include "heap/fenced/fence.h"

#include "heap/space/space.h"
#include "heap/space/span_map.h"
#include "os/random.h"
#include "tag/alias.h"

namespace sticky::heap {
namespace {

using os::Guard;
using os::Protection;

// Markers cost page tables, so a span above this gets none.
constexpr size_t kLargestMarked = kGiB;

Protection protection_of(const Fenced& object) { return protection_for(object.use, object.fence); }

// Outside `alias` markers are used because mappings are scarce, so this must not make one.
Guard guard_gap(const Fenced& object, uintptr_t address) {
  const size_t size = gap_for(object.use);
  if (object.fence == Fence::view) return guard_in_view(in_view(object, address), size);
  return os::install_marker(address, size) ? Guard::marker : Guard::none;
}

bool lift(const Fenced& object, Guard& guard, uintptr_t address, size_t size) {
  if (!os::remove_guard(in_view(object, address), size, guard, Protection::read_write))
    return false;
  guard = Guard::none;
  return true;
}

Guard guard_view(const Fenced& object) {
  const uintptr_t start = in_view(object, object.extent.base);
  return object.extent.size > kLargestMarked
             ? os::install_guard_keeping_pages(start, object.extent.size)
             : guard_in_view(start, object.extent.size);
}

bool open_private(const Fenced& object, const Extent& pages) {
  const bool opened = object.fence == Fence::mapping
                          ? os::protect(pages.base, pages.size, protection_of(object))
                          : os::remap(pages.base, pages.size, protection_of(object));
  if (!os::huge_pages_allowed()) os::avoid_huge_pages(pages.base, pages.size);
  return opened;
}

// Leaves private pages zero and closed. A new mapping also undoes whatever the program did to them.
// False if only a part of that could be done.
bool release_private(const Fenced& object, const Extent& pages) {
  const bool by_mapping = object.fence == Fence::mapping;
  const bool released = os::insist([&] {
    return os::remap(pages.base, pages.size, by_mapping ? Protection::none : protection_of(object));
  });
  if (!released) (void)os::discard(pages.base, pages.size);
  if (!released && by_mapping) (void)os::protect(pages.base, pages.size, Protection::none);
  if (!by_mapping && pages.size <= kLargestMarked) (void)os::install_marker(pages.base, pages.size);
  return released;
}

void close_view(Fenced& object) {
  // Markers can stay, since the whole view gets them. The rest are about to be covered too.
  if (object.front_guard == Guard::mapping || object.extent.size > kLargestMarked) {
    lift(object, object.front_guard, object.open.base - os::page_size(), os::page_size());
  }
  if (object.rear_guard == Guard::mapping || object.extent.size > kLargestMarked) {
    lift(object, object.rear_guard, object.open.end(), os::page_size());
  }
  if (load_relaxed(object.shaded)) tag::alias::unshade(object.first, object.size);
  object.shaded = false;
  object.freed_guard = guard_view(object);
}

}  // namespace

size_t gap_for(Use use) {
  return std::max(os::page_size(), use == Use::isolated ? roots.settings.isolation.gap : 0);
}

Protection protection_for(Use use, Fence fence) {
  // Markers need no mapping only while their neighbours are all alike.
  const bool tagged =
      carried_by(tag::Carrier::mte) && (use != Use::large || fence == Fence::markers);
  return tagged ? Protection::tagged : Protection::read_write;
}

bool open_pages(Fenced& object) {
  if (object.fence != Fence::view && !open_private(object, object.open)) return false;
  if (object.fence == Fence::mapping) return true;
  object.front_guard = guard_gap(object, object.open.base - gap_for(object.use));
  object.rear_guard = guard_gap(object, object.open.end());
  return object.use == Use::large ||
         (object.front_guard != Guard::none && object.rear_guard != Guard::none);
}

bool move_open_end(Fenced& object, uintptr_t end) {
  const uintptr_t old_end = object.open.end();
  const Extent change = Extent::between(std::min(old_end, end), std::max(old_end, end));
  if (object.fence == Fence::view) {
    if (!lift(object, object.rear_guard, old_end, os::page_size())) return false;
    if (end < old_end) release_closed_pages(object, change);
  } else if (end > old_end) {
    if (!open_private(object, change)) return false;
  } else if (!release_private(object, change)) {
    object.worn = true;
    return false;
  }
  if (object.fence != Fence::mapping) object.rear_guard = guard_gap(object, end);
  object.open.size = end - object.open.base;
  return true;
}

Extent close_pages(Fenced& object, const Extent& held, size_t keep) {
  if (object.fence == Fence::view) {
    close_view(object);
  } else if (keep == 0 || !os::protect(object.open.base, object.open.size, Protection::none)) {
    object.worn |= !release_private(object, held);
    return {};
  }
  if (keep != held.size) release_closed_pages(object, {held.base + keep, held.size - keep});
  object.worn = true;
  return {held.base, keep};
}

bool close_hollow(Fenced& object) {
  const Extent middle =
      Extent::between(object.open.base + hollow_head(), object.open.end() - os::page_size());
  object.worn = true;
  return object.fence == Fence::mapping && object.moves == 0 && !object.huge && !object.spoilt &&
         middle && os::discard(middle.base, middle.size) &&
         os::protect(object.open.base, object.open.size, Protection::none);
}

void release_closed_pages(Fenced& object, const Extent& pages) {
  if (object.fence == Fence::view) {
    space().window.release_pages(pages);
  } else if (!os::discard(pages.base, pages.size) && !release_private(object, pages)) {
    object.spoilt = true;
  }
}

bool move_pages(Fenced& from, const Extent& pages, uintptr_t to) {
  if (!os::move_pages(pages.base, to, pages.size)) {
    os::insist([&] { return os::remap(to, pages.size, Protection::none); });
    return false;
  }
  // A span that has lost all the pages that it has room for is as good as new.
  from.worn =
      pages.size != from.open.size || from.extent.size - pages.size > kUnit + os::page_size();
  if (os::insist([&] { return os::map_exactly(pages.base, pages.size, Protection::none); }))
    return true;
  // Somebody else may have those addresses by now, so the span is given up.
  set_map(from.extent.base, from.extent.size, nullptr);
  os::unmap(from.extent.base, pages.base - from.extent.base);
  os::unmap(pages.end(), from.extent.end() - pages.end());
  from.extent = from.open = {};
  return true;
}

bool open_one_page(Fenced& object, uintptr_t pointer) {
  const uintptr_t page = align_down(pointer, os::page_size());
  object.worn = object.spoilt = true;
  if (object.fence != Fence::view) return os::remap(page, os::page_size(), Protection::read_write);
  if (os::has_guard_markers()) (void)os::remove_guard(page, os::page_size(), Guard::marker, {});
  return os::protect(page, os::page_size(), Protection::read_write);
}

bool clear_fence(Fenced& object) {
  object.hollow = false;
  if (object.fence != Fence::view)
    return object.extent && (!object.worn || release_private(object, object.extent));
  if (object.own_tag == 0) return true;
  // A guard that could not be lifted would lie in the middle of a later object.
  if (object.front_guard == Guard::mapping || object.rear_guard == Guard::mapping) return false;
  if (object.spoilt) space().window.release_pages(object.extent);
  space().window.remember_tags(object.extent, 1U << object.own_tag);
  // The view stays away until an object here has this tag again, unless that takes a mapping.
  if (os::has_guard_markers() && object.extent.size <= kLargestMarked) {
    space().window.note_retired(object.extent, object.own_tag);
  }
  if (object.freed_guard == Guard::marker) object.freed_guard = Guard::none;
  object.front_guard = object.rear_guard = Guard::none;
  return lift(object, object.freed_guard, object.extent.base, object.extent.size);
}

bool choose_view(Fenced& object) {
  if (!clear_fence(object)) return false;
  const tag::Plan& plan = plan_of(object.domain);
  const size_t place = os::random();
  const TagSet avoided = space().window.last_tags(object.extent);
  const unsigned tag = plan.tag(place, plan.draw_generation(place, avoided, os::random()));
  object.tag = object.own_tag = 0;
  if (!space().window.reopen(object.extent, 1U << tag)) return false;
  object.tag = object.own_tag = tag;
  return true;
}

void restore_fence(Fenced& object) {
  if (object.fence != Fence::view) return;
  for (const Guard guard : {object.front_guard, object.rear_guard, object.freed_guard}) {
    os::forget_guard(guard);
  }
  object.front_guard = object.rear_guard = object.freed_guard = Guard::none;
  if (object.live) {
    (void)open_pages(object);
  } else if (object.own_tag != 0) {
    object.freed_guard = guard_view(object);
  }
}

}  // namespace sticky::heap
