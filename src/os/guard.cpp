#include "os/guard.h"

#include <algorithm>
#include <charconv>

namespace sticky::os {
namespace {

constexpr int kAdviceGuardInstall = 102;
constexpr int kAdviceGuardRemove = 103;

constexpr long kUsualMapCount = 65530;
constinit long map_count = kUsualMapCount;
constinit long mappings = 0;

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

}  // namespace

void set_mapping_budget() {
  char buffer[24];
  const std::string_view text = read_setting("/proc/sys/vm/max_map_count", buffer);
  std::from_chars(text.begin(), text.end(), map_count);
}

// The program keeps more than half. A higher limit was raised for its sake, not for ours.
long mapping_budget() { return std::min(map_count, kUsualMapCount) * 3 / 7; }

long mappings_left() { return mapping_budget() - load_relaxed(mappings); }

void count_mappings(long added) { add_relaxed(mappings, added); }

bool has_guard_markers() {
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
