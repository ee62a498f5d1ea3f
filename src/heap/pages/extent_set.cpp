#include "heap/pages/extent_set.h"

#include "heap/map/span_map.h"
#include "heap/pages/pages.h"

namespace sticky::heap {
namespace {

constexpr size_t kExactLists = 32;

void mark_ends(const Extent& extent, Span* span) {
  set_map(extent.base, kUnit, span);
  set_map(extent.end() - kUnit, kUnit, span);
}

}  // namespace

size_t ExtentSet::list_for(size_t size) {
  const size_t units = size / kUnit;
  if (units < kExactLists) return units;
  return kExactLists + std::bit_width(units / kExactLists) - 1;
}

Vacancy* ExtentSet::member_at(uintptr_t address) const {
  Span* const span = span_at(address);
  if (span == nullptr || span->kind != SpanKind::vacant) return nullptr;
  auto* const vacancy = static_cast<Vacancy*>(span);
  return vacancy->owner == this ? vacancy : nullptr;
}

Vacancy& ExtentSet::add(const Extent& extent) {
  Vacancy& vacancy = *pages().metadata.new_span<Vacancy>(SpanKind::vacant, extent);
  vacancy.owner = this;
  vacancy.ground = unmapped_ ? Ground::apart : Ground::joined;
  mark_ends(extent, &vacancy);
  const size_t list = list_for(extent.size);
  lists_[list].push_back(vacancy);
  occupied_ |= uint64_t{1} << list;
  return vacancy;
}

Extent ExtentSet::remove(Vacancy& vacancy) {
  STICKY_ASSERT(vacancy.owner == this);
  const Extent extent = vacancy.extent;
  const size_t list = list_for(extent.size);
  lists_[list].remove(vacancy);
  if (lists_[list].front() == nullptr) occupied_ &= ~(uint64_t{1} << list);
  mark_ends(extent, vacant_span(!unmapped_));
  pages().metadata.delete_span(vacancy);
  return extent;
}

Vacancy& ExtentSet::insert(Extent extent) {
  set_map(extent.base, extent.size, vacant_span(!unmapped_));
  if (Vacancy* const before = member_at(extent.base - kUnit))
    extent = Extent::between(remove(*before).base, extent.end());
  if (Vacancy* const after = member_at(extent.end())) extent.size += remove(*after).size;
  return add(extent);
}

Vacancy* ExtentSet::find_fit(size_t size) const {
  constexpr int kTries = 16;
  const size_t list = list_for(size);
  // Only in the first list can an extent be too small. Its newest are tried, so that an extent
  // that was added for this very request is found.
  Vacancy* candidate = lists_[list].back();
  for (int i = 0; i < kTries && candidate != nullptr; i++) {
    if (candidate->extent.size >= size) return candidate;
    candidate = SpanList<Vacancy>::before(*candidate);
  }
  const uint64_t larger = occupied_ & (~uint64_t{1} << list);
  return larger == 0 ? nullptr : lists_[std::countr_zero(larger)].front();
}

Extent ExtentSet::take(size_t size) {
  Vacancy* const vacancy = find_fit(size);
  return vacancy == nullptr ? Extent{} : cut(*vacancy, size);
}

Extent ExtentSet::cut(Vacancy& vacancy, size_t size) {
  const Extent whole = remove(vacancy);
  if (whole.size != size) add({whole.base + size, whole.size - size});
  return {whole.base, size};
}

const char* ExtentSet::validate() const {
  const char* broken = nullptr;
  for (size_t list = 0; list < kListCount; list++) {
    if ((lists_[list].front() != nullptr) != (((occupied_ >> list) & 1) != 0)) {
      broken = "an extent list disagrees with its bit";
    }
    lists_[list].for_each([&](const Vacancy& vacancy) {
      const Extent& extent = vacancy.extent;
      if (list_for(extent.size) != list) broken = "a free extent is in the wrong list";
      if (member_at(extent.base) != &vacancy || member_at(extent.end() - kUnit) != &vacancy) {
        broken = "a free extent is not in the map";
      }
      if (member_at(extent.end()) != nullptr) {
        broken = "two free extents were not joined";
      }
    });
  }
  return broken;
}

}  // namespace sticky::heap
