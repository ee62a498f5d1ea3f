#include "heap/pages/addresses.h"

#include "heap/map/span_map.h"
#include "heap/pages/pages.h"
#include "os/random.h"

namespace sticky::heap {
namespace {

using os::kHugePageSize;
using os::Outcome;

constexpr size_t kSmallestChunk = 512 * kKiB;
// A free part of the commons is worth a hole, and so a mapping, from this size on.
constexpr size_t kLargestIdle = 32 * kMiB;

size_t random_gap() { return (1 + (os::random() % 16)) * kUnit; }

// 0, 1 or 2: a range with none is a whole mapping, and unmapping one with two splits a mapping.
long mapped_neighbours(const Extent& extent) {
  const auto is_mapped = [](uintptr_t address) {
    const Span* const span = span_at(address);
    return span != nullptr && !is_claim(*span, address) ? 1 : 0;
  };
  return is_mapped(extent.base - 1) + is_mapped(extent.end());
}

// The span behind a chunk, if the extent is all of one.
Vacancy* end_of_whole_chunk(const Extent& extent) {
  auto* const next = static_cast<Vacancy*>(span_at(extent.end()));
  return next != nullptr && next->kind == SpanKind::vacant && next->chunk.base == extent.base
             ? next
             : nullptr;
}

}  // namespace

Outcome enter_claim(const Extent& extent, const Extent& mapped) {
  Outcome outcome = prepare_map(extent.base, extent.size) ? Outcome::done : Outcome::refused;
  for (uintptr_t at = extent.base; outcome == Outcome::done && at < extent.end(); at += kUnit) {
    if (span_at(at) != nullptr) outcome = Outcome::occupied;
  }
  if (outcome != Outcome::done) os::insist([&] { return os::unmap(mapped.base, mapped.size); });
  return outcome;
}

// The mapping comes first, so that an absurd size is refused before the map has grown for it.
Outcome claim(const ClaimRequest& request, uintptr_t& base) {
  constexpr int kTries = 4;
  uintptr_t cursor = pages().cursor;
  for (int i = 0; i < kTries; i++, cursor = os::random_place()) {
    const uintptr_t start = align_up(cursor + request.gap, std::max(request.alignment, kUnit));
    const Extent mapped{start + request.mapped.base, request.mapped.size};
    const Outcome outcome =
        os::map_at(mapped.base, mapped.size, request.protection, request.accounted);
    if (outcome == Outcome::refused) return outcome;
    if (outcome == Outcome::occupied) continue;
    const Outcome entered = enter_claim({start, request.size}, mapped);
    if (entered == Outcome::occupied) continue;
    if (entered == Outcome::done) pages().cursor = (base = start) + request.size;
    return entered;
  }
  return Outcome::occupied;
}

// Guard markers need no mapping, so with those half of the budget is left to others.
bool may_stand_apart() {
  const long left = os::mappings_left();
  return !pages().placed_by_kernel &&
         (left > os::mapping_budget() / 2 || (left > 0 && !os::has_guard_markers()));
}

void Addresses::configure(Purpose purpose, Ground ground, bool isolated) {
  purpose_ = purpose;
  ground_ = ground;
  isolated_ = isolated;
  holes_.holds_unmapped_addresses();
}

// A huge page also backs the half-used slabs, of which each arena has its own. Below 4 MiB for
// each, those would be too much of the heap. Aliases multiply TLB misses, so there memory is the
// lesser cost.
bool Addresses::wants_huge_pages() const {
  const size_t arenas = ground_ == Ground::window ? 1 : std::max<size_t>(pages().arenas, 1);
  return purpose_ == Purpose::dense_slabs && os::huge_pages_allowed() && !keeps_memory() &&
         mapped_ >= arenas * 4 * kMiB;
}

void Addresses::note_mapped(const Extent& extent, long sign) {
  mapped_ += sign * extent.size;
  add_relaxed(pages().mapped_bytes, sign * extent.size);
  if (ground_ != Ground::window) os::count_mappings(sign * (1 - mapped_neighbours(extent)));
}

Extent Addresses::map_hole(size_t size) {
  Vacancy* const hole = holes_.find_fit(size);
  if (hole == nullptr) return {};
  const bool whole = end_of_whole_chunk(hole->extent) != nullptr;
  if (whole && (keeps_memory() || (ground_ != Ground::window && !may_stand_apart()))) return {};
  for (const Extent& extent : {whole ? hole->extent : Extent{}, Extent{hole->extent.base, size}}) {
    const Outcome outcome = extent ? backing_of(ground_).map(extent) : Outcome::refused;
    if (outcome == Outcome::refused) continue;
    holes_.cut(*hole, extent.size);
    if (outcome == Outcome::occupied) {
      set_map(extent.base, extent.size, nullptr);
      return {};
    }
    note_mapped(extent, 1);
    if (extent.size == kHugePageSize && extent.base % kHugePageSize == 0 && wants_huge_pages())
      backing_of(ground_).back_chunk(extent, true);
    return extent;
  }
  return {};
}

// Returns a chunk that has a unit behind it.
Extent Addresses::cut_chunk(size_t size, size_t alignment) {
  Addresses& source = commons(ground_);
  const Extent taken = source.take(size + alignment, true);
  if (!taken) return {};
  const Extent chunk{align_up(taken.base, alignment), size};
  for (const Extent& rest : {Extent::between(taken.base, chunk.base),
                             Extent::between(chunk.end() + kUnit, taken.end())}) {
    if (rest) source.give(rest);
  }
  mapped_ += size;
  return chunk;
}

// Where no guard can be had in the commons, a chunk now and then stands apart all the same.
Extent Addresses::new_chunk(size_t size) {
  const Backing& backing = backing_of(ground_);
  const bool huge = size == kHugePageSize && wants_huge_pages();
  const size_t alignment = huge ? kHugePageSize : kUnit;
  const bool apart = ground_ != Ground::window && !keeps_memory() &&
                     (may_stand_apart() || (!os::has_guard_markers() && ++chunks_ % 64 == 0));
  uintptr_t base = 0;
  if (apart)
    (void)claim({size + kUnit, alignment, random_gap(), {0, size}, backing.traits.protection},
                base);
  const Extent chunk = base != 0 ? Extent{base, size} : cut_chunk(size, alignment);
  if (!chunk) return {};
  Vacancy& end = *pages().metadata.new_span<Vacancy>(SpanKind::vacant, {chunk.end(), kUnit});
  end.chunk = chunk;
  end.ground = base != 0 ? Ground::apart : ground_;
  set_map(chunk.end(), kUnit, &end);
  if (base != 0) {
    note_mapped(chunk, 1);
  } else {
    end.fence = backing.guard_chunk(chunk.end());
  }
  backing.back_chunk(chunk, huge);
  return chunk;
}

Extent Addresses::grow(size_t size, bool for_slabs) {
  if (purpose_ == Purpose::commons) {
    const Extent extent{backing_of(ground_).grow(size, for_slabs), size};
    if (extent.base == 0) return {};
    note_mapped(extent, 1);
    return extent;
  }
  const size_t step =
      std::clamp(align_down(mapped_ / 2, kSmallestChunk), kSmallestChunk, kHugePageSize);
  const Extent chunk = size < step ? new_chunk(step) : Extent{};
  return chunk ? chunk : new_chunk(size);
}

Extent Addresses::take(size_t size, bool for_slabs, Extent* fresh) {
  // For a chunk and what is cut off it, for what is skipped and for the caller.
  if (!pages().metadata.reserve_spans(8)) return {};
  // A child resumes each class at a random slot, but a span with few slots has too little choice.
  const bool scatter =
      pages().to_scatter != 0 && purpose_ != Purpose::dense_slabs && !keeps_memory();
  if (scatter) pages().to_scatter--;
  const size_t skipped = scatter ? random_gap() : 0;
  Extent extent = free_.take(skipped + size);
  if (!extent) {
    Extent more = map_hole(skipped + size);
    if (!more) more = grow(skipped + size, for_slabs);
    if (!more) return scatter ? take(size, for_slabs, fresh) : Extent{};
    if (fresh != nullptr) *fresh = more;
    extent = free_.cut(free_.insert(more), skipped + size);
  }
  if (scatter) free_.insert({extent.base, skipped});
  return {extent.base + skipped, size};
}

bool Addresses::unmap(Vacancy& vacancy) {
  const Extent extent = vacancy.extent;
  if ((mapped_neighbours(extent) == 2 && os::mappings_left() < -os::mapping_budget() / 8) ||
      !backing_of(ground_).unmap(extent)) {
    return false;
  }
  holes_.insert(free_.remove(vacancy));
  note_mapped(extent, -1);
  return true;
}

void Addresses::return_chunk(Vacancy& vacancy, Vacancy& end) {
  const Backing& backing = backing_of(ground_);
  if ((end.fence == os::Guard::marker && os::is_sandboxed()) ||
      !os::remove_guard(end.extent.base, os::page_size(), end.fence, backing.traits.protection)) {
    return;
  }
  const Extent chunk = free_.remove(vacancy);
  mapped_ -= chunk.size;
  set_map(chunk.end(), kUnit, vacant_span());
  pages().metadata.delete_span(end);
  commons(ground_).give({chunk.base, chunk.size + kUnit});
}

void Addresses::give(const Extent& extent) {
  if (!pages().metadata.reserve_spans(1)) return set_map(extent.base, extent.size, vacant_span());
  Vacancy& vacancy = free_.insert(extent);
  Vacancy* const end = end_of_whole_chunk(vacancy.extent);
  const bool is_idle = end != nullptr || mapped_neighbours(vacancy.extent) == 0 ||
                       (purpose_ == Purpose::commons && vacancy.extent.size >= kLargestIdle);
  if (end != nullptr && end->ground == Ground::joined && !isolated_) {
    return_chunk(vacancy, *end);
  } else if (is_idle && !keeps_memory() &&
             (purpose_ != Purpose::commons || ground_ != Ground::window)) {
    unmap(vacancy);
  }
}

void Addresses::give_torn(const Extent& extent) {
  set_map(extent.base, extent.size, vacant_span());
  if (pages().metadata.reserve_spans(1) && disown(extent)) holes_.insert(extent);
}

bool Addresses::disown(const Extent& extent) {
  if (!backing_of(ground_).unmap(extent)) return false;
  note_mapped(extent, -1);
  return true;
}

void Addresses::purge(bool every_mapping) {
  free_.for_each([&](Vacancy& vacancy) {
    const bool whole = end_of_whole_chunk(vacancy.extent) != nullptr;
    if (ground_ != Ground::window && (every_mapping || whole) && unmap(vacancy)) return;
    if (!every_mapping) backing_of(ground_).purge(vacancy.extent);
  });
}

const char* Addresses::validate() const {
  const char* const broken = free_.validate();
  return broken != nullptr ? broken : holes_.validate();
}

}  // namespace sticky::heap
