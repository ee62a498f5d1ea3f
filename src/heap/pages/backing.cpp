// The two backings of private memory. window.cpp has the third.
#include "heap/pages/backing.h"

#include <sys/mman.h>

#include "heap/map/span_map.h"
#include "heap/pages/pages.h"
#include "os/libc.h"
#include "os/random.h"
#include "tag/mte.h"
#include "tag/pattern.h"

namespace sticky::heap {
namespace {

// Fresh pages with no advice, lock, guard or file of the old ones.
bool replace(const Extent& extent, os::Protection protection) {
  if (!os::insist([&] { return os::remap(extent.base, extent.size, protection); })) return false;
  os::avoid_huge_pages(extent.base, extent.size);
  return true;
}

// Private memory with MTE's tags. After MADV_DONTNEED the kernel promises nothing about those.
class TaggedBacking final : public Backing {
 public:
  constexpr TaggedBacking()
      : Backing({.protection = os::Protection::tagged, .slot_tags = true, .memory_tags = true}) {}

  bool purge(const Extent& extent) const override {
    if (!keeps_memory() && replace(extent, traits.protection)) return true;
    tag::mte::store_tags(extent.base, extent.size);
    return false;
  }

  void zero(uintptr_t pointer, size_t size) const override { zero_written_pages(pointer, size); }

  // Huge pages would back the margins of the slabs.
  void back_chunk(const Extent& chunk, bool /*huge*/) const override {
    Backing::back_chunk(chunk, false);
  }

  void leave_slab(Slab& slab) const override { os::set_bytes(slab.tags, 0, slab.slot_count); }

  // A tag makes a guarded object's other end as exact as that of a slot. What a program may discard
  // or remap, because it has asked for whole pages or is large, stays untagged.
  bool enter(Plot& plot, const Request& request) const override {
    const tag::Plan& plan = plan_of(request.domain);
    const unsigned first = std::max<unsigned>(plan.first, 1);
    const unsigned end = plan.first + plan.count;
    const bool tagged = (request.use == Use::sample || request.use == Use::isolated) &&
                        request.size <= kLargestSlot && request.alignment >= tag::kGranule &&
                        request.alignment < os::page_size() && first < end;
    plot.own_tag = tagged ? first + (os::random() % (end - first)) : 0;
    return true;
  }

  bool restore(Plot& plot) const override {
    if (!Backing::restore(plot)) return false;
    if (plot.own_tag != 0) tag::mte::store_tags(plot.open.base, plot.open.size);
    return true;
  }

  void lay_tag(uintptr_t pointer, size_t /*size*/, size_t capacity) const override {
    tag::mte::store_tags(pointer, capacity);
  }

  bool retag(Plot& plot, uintptr_t pointer, size_t size) const override {
    if (!os::protect(plot.open.base, plot.open.size, traits.protection)) return false;
    lay_tag(pointer, size, align_up(size, tag::kGranule));
    return true;
  }
};

constexpr Backing kPlain({});
constexpr TaggedBacking kTagged;

}  // namespace

void choose_backings() {
  roots.private_backing = tag::roots.carrier == tag::Carrier::mte ? &kTagged : &kPlain;
  roots.backing =
      tag::roots.carrier == tag::Carrier::alias ? &shared_backing() : roots.private_backing;
}

void zero_written_pages(uintptr_t pointer, size_t size) {
  const uintptr_t end = pointer + size;
  const size_t page = os::page_size();
  uintptr_t run = pointer;
  for (uintptr_t at = align_up(pointer, page); at + page <= end; at += page) {
    if (!tag::is_zero(at, page)) continue;
    if (run != at) os::set_bytes(pointer_to(run), 0, at - run);
    run = at + page;
  }
  os::set_bytes(pointer_to(run), 0, end - run);
}

// Each step lies right behind the last, so that the kernel makes one mapping of them.
uintptr_t Backing::grow(size_t size, bool /*for_slabs*/) const {
  // The commons are not accounted, so the kernel has to be asked whether a size is absurd.
  constexpr size_t kSurelyGranted = 128 * kMiB;
  if (size > kSurelyGranted && !os::could_map(size)) return 0;
  uintptr_t base = 0;
  if (claim({.size = size, .mapped = {0, size}, .protection = traits.protection}, base) ==
      os::Outcome::occupied) {
    base = os::map_sparse(size, traits.protection, kUnit);
    if (base == 0 || enter_claim({base, size}, {base, size}) != os::Outcome::done) return 0;
    pages().placed_by_kernel = true;
  }
  if (base != 0) os::avoid_huge_pages(base, size);
  return base;
}

bool Backing::unmap(const Extent& extent) const {
  return !pages().placed_by_kernel && os::unmap(extent.base, extent.size);
}

os::Outcome Backing::map(const Extent& extent) const {
  const os::Outcome outcome = os::map_at(extent.base, extent.size, traits.protection);
  if (outcome == os::Outcome::done) os::avoid_huge_pages(extent.base, extent.size);
  return outcome;
}

// The kernel also refuses any one request above the machine's memory, whatever else is mapped. That
// is the cause if it grants as much in two parts.
bool Backing::lacks_only(size_t size, size_t unused) const {
  return (size <= unused || os::could_map(size - unused)) &&
         !os::could_map(std::max(size / 2, kPurgeStep) + kUnit, 2);
}

// MADV_DONTNEED is refused for locked pages.
bool Backing::purge(const Extent& extent) const {
  return !keeps_memory() &&
         (os::discard(extent.base, extent.size) || replace(extent, traits.protection));
}

void Backing::zero(uintptr_t pointer, size_t size) const {
  keeps_memory() ? zero_written_pages(pointer, size) : os::clear_pages(pointer, size);
}

// Only the first fault may bring a huge page. Else khugepaged would fill again what was purged.
void Backing::back_chunk(const Extent& chunk, bool huge) const {
  if (huge) {
    os::prefer_huge_pages(chunk.base, chunk.size);
    *pointer_to<volatile char>(chunk.base) = 0;
  }
  os::avoid_huge_pages(chunk.base, chunk.size);
}

os::Guard Backing::guard_chunk(uintptr_t unit) const {
  return !keeps_memory() && os::install_marker(unit, os::page_size())
             ? os::Guard::marker
             : os::install_guard_keeping_pages(unit, os::page_size());
}

// A new mapping also ends what the heap was not told of, such as a userfaultfd range.
bool Backing::leave(Plot& plot) const {
  const bool anew = plot.alteration == Alteration::replaced ||
                    (!keeps_memory() && (!pages().is_forked || os::is_sandboxed() ||
                                         plot.alteration == Alteration::breached));
  if (anew && replace(plot.extent, traits.protection)) {
    os::forget_guard(plot.fence);
    return true;
  }
  if (plot.alteration == Alteration::replaced) return false;
  return plot.fence == os::Guard::marker
             ? unmark(plot, plot.extent)
             : os::remove_guard(plot.extent.base, plot.extent.size, plot.fence, traits.protection);
}

bool Backing::unmark(const Plot& /*plot*/, const Extent& pages) const {
  return os::is_sandboxed()
             ? replace(pages, traits.protection)
             : os::remove_guard(pages.base, pages.size, os::Guard::marker, traits.protection);
}

// Where pages must stay, only what would harm the next object is undone.
bool Backing::restore(Plot& plot) const {
  constexpr int kKeepOnFork = 19;
  constexpr int kRemoveGuard = 103;
  if (plot.alteration == Alteration::none) return true;
  const Extent& open = plot.open;
  if ((!keeps_memory() || plot.alteration != Alteration::advised) &&
      replace(open, traits.protection)) {
    return true;
  }
  if (plot.alteration == Alteration::replaced) return false;
  (void)os::protect(open.base, open.size, traits.protection);
  for (const int advice : {MADV_DOFORK, MADV_DODUMP, kKeepOnFork, kRemoveGuard})
    os::suggest(open.base, open.size, advice);
  return true;
}

}  // namespace sticky::heap
