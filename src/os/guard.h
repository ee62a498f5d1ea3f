// Guard pages. Those that are mappings of their own come first, within a share of
// vm.max_map_count. Markers (MADV_GUARD_INSTALL) come after that: they need no mapping, but make
// holes in ranges that /proc/self/maps calls readable, where debuggers and collectors stumble.
#pragma once

#include "os/memory.h"

namespace sticky::os {

// What the library may still add. Below 0 once it has gone past its share.
long mappings_left();
long mapping_budget();
// As the count grows, the budget is fitted to what the program has left.
void count_mappings(long added);

// A guard in the middle of a mapping splits it in three.
constexpr long kMappingsOfAGuard = 2;

// How a range was made inaccessible. `none` means that it could not be.
enum class Guard : uint8_t { none, marker, mapping };

// Whether MADV_GUARD_INSTALL has an effect here, and may be used. The first call probes.
bool has_guard_markers();

// Makes a range that holds no data inaccessible.
Guard install_guard(uintptr_t start, size_t size);
// By marker only. Private pages go, and shared ones stay.
[[nodiscard]] bool install_marker(uintptr_t start, size_t size);
// By mapping only, so the pages and their contents stay.
Guard install_guard_keeping_pages(uintptr_t start, size_t size);
// Undoes one install. On failure the guard stands.
[[nodiscard]] bool remove_guard(uintptr_t start, size_t size, Guard guard, Protection protection);
// For a guard that went away by other means, such as unmap or remap.
void forget_guard(Guard guard);

}  // namespace sticky::os
