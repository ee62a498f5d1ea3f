#include "os/guard.h"

#include <algorithm>
#include <charconv>

#include "os/process.h"

namespace sticky::os {
namespace {

constexpr int kAdviceGuardInstall = 102;
constexpr int kAdviceGuardRemove = 103;

constexpr long kUsualMapCount = 65530;
// The program keeps more than half. A higher limit was raised for its sake, not for ours.
constinit long budget = kUsualMapCount * 3 / 7;
constinit long mappings = 0;
constinit long next_review = 128;

enum class Support : uint8_t { unknown, no, yes };
constinit Support markers = Support::unknown;

// qemu accepts the advice and does nothing.
Support probe_markers() {
  const uintptr_t page = map(page_size(), Protection::read_write);
  if (page == 0) return Support::unknown;
  const bool works = advise(page, page_size(), kAdviceGuardInstall) && !is_readable(page);
  unmap(page, page_size());
  return works ? Support::yes : Support::no;
}

// The library takes no more than half of the mappings that the program has left.
STICKY_COLD void review_budget(long own) {
  char buffer[1024];
  long limit = kUsualMapCount;
  const std::string_view text = KernelFile("/proc/sys/vm/max_map_count").read(buffer);
  std::from_chars(text.begin(), text.end(), limit);
  long others = -own;
  const auto maps = KernelFile::own("maps");
  for (std::string_view part; !(part = maps.read(buffer)).empty();)
    others += std::ranges::count(part, '\n');
  store_relaxed(budget, std::min({mapping_budget(), limit * 3 / 7, (limit - others) / 2}));
}

}  // namespace

long mapping_budget() { return load_relaxed(budget); }

long mappings_left() { return mapping_budget() - load_relaxed(mappings); }

void count_mappings(long added) {
  const long own = add_relaxed(mappings, added);
  if (own < load_relaxed(next_review)) return;
  store_relaxed(next_review, 2 * own);
  review_budget(own);
}

bool has_guard_markers() {
  if (is_sandboxed()) return false;
  if (load_relaxed(markers) == Support::unknown) store_relaxed(markers, probe_markers());
  return load_relaxed(markers) == Support::yes;
}

bool install_marker(uintptr_t start, size_t size) {
  if (!has_guard_markers()) return false;
  if (advise(start, size, kAdviceGuardInstall)) return true;
  // It may have failed part of the way, at a locked page.
  advise(start, size, kAdviceGuardRemove);
  return false;
}

Guard install_guard(uintptr_t start, size_t size) {
  const Guard guard = install_guard_keeping_pages(start, size);
  return guard == Guard::none && install_marker(start, size) ? Guard::marker : guard;
}

Guard install_guard_keeping_pages(uintptr_t start, size_t size) {
  if (mappings_left() < kMappingsOfAGuard || !protect(start, size, Protection::none))
    return Guard::none;
  count_mappings(kMappingsOfAGuard);
  return Guard::mapping;
}

bool remove_guard(uintptr_t start, size_t size, Guard guard, Protection protection) {
  // Addresses whose guard stays are lost for good.
  if (guard == Guard::marker)
    return insist([&] { return advise(start, size, kAdviceGuardRemove); });
  if (guard == Guard::mapping && !insist([&] { return protect(start, size, protection); }))
    return false;
  forget_guard(guard);
  return true;
}

void forget_guard(Guard guard) {
  if (guard == Guard::mapping) count_mappings(-kMappingsOfAGuard);
}

}  // namespace sticky::os
