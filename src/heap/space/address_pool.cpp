#include "heap/space/address_pool.h"

#include "heap/space/space.h"
#include "heap/space/span_map.h"
#include "os/clock.h"
#include "os/random.h"

namespace sticky::heap {
namespace {

using os::kHugePageSize;
using os::Protection;

constexpr size_t kSmallestStep = 512 * kKiB;
constexpr size_t kLargestStep = 128 * kMiB;
// Unused mappings stay for a while, so that a stale pointer into them can be explained.
constexpr size_t kMostIdle = 64 * kMiB;

// 0, 1 or 2: a range with none is a whole mapping, and unmapping one with two splits a mapping.
long neighbours_of(const Extent& extent) {
  return (span_at(extent.base - kUnit) != nullptr ? 1 : 0) +
         (span_at(extent.end()) != nullptr ? 1 : 0);
}

// The heap's mappings follow each other from a random start, and begin there again once they are
// far apart. That keeps the map small, and a freed address unused for long.
uintptr_t find_place(size_t size, size_t alignment, size_t gap) {
  Space& all = space();
  if (all.cursor - all.zone > kGiB + (4 * all.mapped_bytes)) all.cursor = all.zone;
  for (;;) {
    const uintptr_t place = align_up(all.cursor + gap, alignment);
    uintptr_t at = place + size + kUnit;
    while (at > all.cursor && span_at(at - kUnit) == nullptr) at -= kUnit;
    if (at == all.cursor) return place;
    all.cursor = at;
  }
}

size_t random_gap() { return (1 + (os::random() % 16)) * kUnit; }

}  // namespace

uintptr_t AddressPool::map(size_t size, size_t alignment, size_t gap) {
  uintptr_t base = 0;
  if (traits_.in_window) {
    // Addresses never change pools, so large objects must leave some for slabs.
    const uintptr_t end = space().window.used().end() - tag::roots.window + size;
    if (!traits_.for_slabs && end > tag::kAliasSize / 16 * 15) return 0;
    base = space().window.take(size, alignment, traits_.for_slabs && wants_huge_pages());
  } else {
    // After mlockall, the kernel would fill a writable mapping at once.
    const bool borrows = traits_.for_slabs && space().keeps_memory;
    base = os::map(size, borrows ? Protection::none : traits_.protection, alignment,
                   find_place(size, alignment, gap));
    if (base != 0 && (!prepare_map(base, size) ||
                      (borrows && !space().lend_pages({base, size}, traits_.protection)))) {
      os::unmap(base, size);
      return 0;
    }
    if (base != 0) os::count_mappings(1 - neighbours_of({base, size}));
    if (base - space().zone < 1024 * kGiB) space().cursor = base + size;
  }
  if (base == 0) return 0;
  mapped_ += size;
  space().mapped_bytes += size;
  return base;
}

bool AddressPool::wants_huge_pages() const {
  // Aliases multiply TLB misses, so there memory is the lesser cost.
  const size_t arenas = traits_.in_window ? 1 : std::max<size_t>(load_relaxed(space().arenas), 1);
  return traits_.huge_pages && mapped_ - idle_.bytes() >= arenas * HugePagePolicy::kFrom;
}

// Only the first fault may bring a huge page. Else khugepaged would fill again what was purged.
void AddressPool::back(const Extent& chunk) {
  const bool fits = chunk.size == kHugePageSize && chunk.base % kHugePageSize == 0;
  if (fits && wants_huge_pages() && huge_pages_.wants_one(mapped_)) {
    os::prefer_huge_pages(chunk.base, chunk.size);
    const uint64_t delay = os::nanoseconds_to([&] { *pointer_to<volatile char>(chunk.base) = 0; });
    huge_pages_.note_arrival(mapped_, delay / 1000, HugePagePolicy::kWorth);
  }
  os::avoid_huge_pages(chunk.base, chunk.size);
}

// Unmapped addresses lie between chunks, which makes each a mapping. Once those are scarce, chunks
// join up with a guard marker between them, and without markers only every 64th stands apart.
bool AddressPool::add_chunk(size_t size) {
  const size_t alignment = wants_huge_pages() ? kHugePageSize : kUnit;
  const bool joined = !traits_.in_window && os::mappings_left() < os::mapping_budget() / 2;
  const size_t spacer = traits_.in_window || (joined && os::has_guard_markers()) ? alignment : 0;
  size = align_up(size, alignment);
  const bool apart = !joined || ++chunks_in_a_row_ % 64 == 0;
  const uintptr_t base = map(size + spacer, alignment, apart ? random_gap() : 0);
  if (base == 0) return false;
  set_map(base + size, spacer, vacant_span());
  if (traits_.in_window) {
    space().window.fence_off(base + size);
  } else {
    back({base, size});
    if (spacer != 0) os::avoid_huge_pages(base + size, spacer);
    if (spacer != 0) (void)os::install_marker(base + size, os::page_size());
  }
  free_.insert({base, size});
  return true;
}

bool AddressPool::grow(size_t size, size_t headroom) {
  if (traits_.for_slabs) return add_chunk(size);
  // Inaccessible memory is granted in any amount. Asking for it writable lets the kernel refuse an
  // absurd size before the map has grown to describe it.
  if (size > kLargestStep && !traits_.in_window && !os::could_map(size)) return false;
  const uintptr_t base = map(size, kUnit, random_gap());
  if (base == 0) return false;
  if (space().cursor == base + size) space().cursor += headroom;
  free_.insert({base, size});
  return true;
}

bool AddressPool::wake(size_t size) {
  Vacancy* const idle = idle_.find_fit(size);
  if (idle == nullptr) return false;
  const Extent extent = idle->extent;
  if (traits_.protection != Protection::none &&
      !os::protect(extent.base, extent.size, traits_.protection)) {
    return false;
  }
  free_.insert(idle_.remove(*idle));
  if (traits_.for_slabs) back(extent);
  return true;
}

// A child resumes each class at a random slot, but a span with few slots has too little choice.
Extent AddressPool::take(size_t size, size_t headroom) {
  if (space().to_scatter != 0 && !traits_.huge_pages && !space().limited && !space().keeps_memory) {
    space().to_scatter--;
    const size_t skipped = random_gap();
    if (const Extent extent = take_next(skipped + size, headroom)) {
      free_.insert({extent.base, skipped});
      return {extent.base + skipped, size};
    }
  }
  return take_next(size, headroom);
}

Extent AddressPool::take_next(size_t size, size_t headroom) {
  // For a new mapping, for what is skipped and for the caller.
  if (!space().metadata.reserve_spans(3)) return {};
  if (const Extent extent = free_.take(size)) return extent;
  const size_t largest = traits_.for_slabs ? kHugePageSize
                         : space().limited ? 4 * kMiB
                                           : kLargestStep;
  const size_t step = std::clamp(align_down(mapped_ / 2, kSmallestStep), kSmallestStep, largest);
  if (!wake(size) && !(size < step && grow(step, 0)) && !grow(size, headroom)) return {};
  return free_.take(size);
}

bool AddressPool::extend(Extent& extent, size_t more) {
  if (traits_.in_window || !space().metadata.reserve_spans(2)) return false;
  Vacancy* const next = free_.member_at(extent.end());
  const size_t at_hand = next != nullptr ? std::min(next->extent.size, more) : 0;
  if (const Extent rest{extent.end() + at_hand, more - at_hand}) {
    if (span_at(rest.base) != nullptr || !prepare_map(rest.base, rest.size) ||
        !os::map_exactly(rest.base, rest.size, traits_.protection)) {
      return false;
    }
    mapped_ += rest.size;
    space().mapped_bytes += rest.size;
  }
  if (next != nullptr) free_.cut(*next, at_hand);
  extent.size += more;
  return true;
}

bool AddressPool::unmap(ExtentSet& set, Vacancy& vacancy) {
  const long added = neighbours_of(vacancy.extent) - 1;
  if (added > 0 && os::mappings_left() < added) return false;
  const Extent extent = set.remove(vacancy);
  // Cleared first, because the addresses are anybody's from the moment that they are unmapped.
  set_map(extent.base, extent.size, nullptr);
  if (!os::unmap(extent.base, extent.size)) {
    set.insert(extent);
    return false;
  }
  os::count_mappings(added);
  mapped_ -= extent.size;
  space().mapped_bytes -= extent.size;
  return true;
}

void AddressPool::give(const Extent& extent) {
  if (!space().metadata.reserve_spans(1)) return set_map(extent.base, extent.size, vacant_span());
  Vacancy& vacancy = free_.insert(extent);
  if (traits_.permanent || traits_.in_window) return;
  const Extent whole = vacancy.extent;
  const bool alone = neighbours_of(whole) == 0;
  if (space().limited
          ? alone || whole.size >= kSmallestStep
          : whole.size > (alone ? kMostIdle - std::min(kMostIdle, idle_.bytes()) : kLargestStep)) {
    unmap(free_, vacancy);
  } else if (alone && (traits_.protection == Protection::none ||
                       os::remap(whole.base, whole.size, Protection::none))) {
    idle_.insert(free_.remove(vacancy));
  }
}

void AddressPool::trim(bool every_address) {
  if (traits_.permanent || traits_.in_window) return;
  for (ExtentSet* const set : {&idle_, &free_}) {
    set->for_each([&](Vacancy& vacancy) {
      if (every_address || neighbours_of(vacancy.extent) == 0) unmap(*set, vacancy);
    });
  }
}

const char* AddressPool::validate() const {
  const char* const broken = free_.validate();
  return broken != nullptr ? broken : idle_.validate();
}

}  // namespace sticky::heap
