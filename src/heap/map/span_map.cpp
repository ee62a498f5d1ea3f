#include "heap/map/span_map.h"

#include <linux/futex.h>

#include <ctime>

#include "os/syscall.h"
#include "tag/carrier.h"
#include "tag/plan.h"

namespace sticky::heap {

constinit MapRoot map_root{};

namespace {

constexpr size_t kLeafBytes = sizeof(Span*) << (kLeafShift - kUnitShift);

constinit const char* holder = nullptr;
STICKY_TLS char own_name;
constinit const Vacancy kVacant{};
constinit const Vacancy kUnmapped = [] {
  Vacancy unmapped{};
  unmapped.ground = Ground::apart;
  return unmapped;
}();

Span**& leaf_of(uintptr_t address) {
  return map_root.leaves[static_cast<uint16_t>(address >> kLeafShift)];
}

bool protect_root(os::Protection protection) {
  return os::protect(address_of(&map_root), sizeof map_root, protection);
}

bool add_leaf(uintptr_t address) {
  const MapLocked locked;
  if (leaf_of(address) != nullptr) return true;
  auto* const leaf = static_cast<Span**>(os::map_metadata(kLeafBytes));
  if (leaf == nullptr) return false;
  Span** none = nullptr;
  const bool added = protect_root(os::Protection::read_write) &&
                     __atomic_compare_exchange_n(&leaf_of(address), &none, leaf, false,
                                                 __ATOMIC_RELEASE, __ATOMIC_RELAXED);
  if (!added) os::unmap_metadata(static_cast<void*>(leaf), kLeafBytes);
  for (unsigned view = 1; added && tag::in_window(address) && view < tag::kTagCount; view++) {
    store_release(leaf_of(address + (view * tag::kAliasSize)), leaf);
  }
  if (!locked.interrupting) protect_root(os::Protection::read);
  return leaf_of(address) != nullptr;
}

}  // namespace

// The lock is its holder's name, so that taking it and saying who has it are one step.
MapLocked::MapLocked() : interrupting(load_relaxed(holder) == &own_name) {
  for (const char* none = nullptr;
       !interrupting && !__atomic_compare_exchange_n(&holder, &none, &own_name, false,
                                                     __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
       none = nullptr) {
    constexpr timespec kPause{.tv_sec = 0, .tv_nsec = 50000};
    os::sys(SYS_futex, &holder, FUTEX_WAIT_PRIVATE, static_cast<uint32_t>(address_of(none)),
            &kPause);
  }
}

MapLocked::~MapLocked() {
  if (!interrupting) store_release(holder, nullptr);
}

void reset_map_lock() {
  if (holder != &own_name) holder = nullptr;
}

// Nothing writes through the result: it belongs to no set and no list.
Span* vacant_span(bool mapped) { return const_cast<Vacancy*>(mapped ? &kVacant : &kUnmapped); }

bool is_claim(const Span& span, uintptr_t address) {
  if (span.ground != Ground::apart || tag::in_window(address)) return false;
  const auto& plot = static_cast<const Plot&>(span);
  return span.kind == SpanKind::vacant ||
         (address - load_relaxed(plot.open.base) >= load_relaxed(plot.open.size) &&
          plot.fence == os::Guard::none && plot.alteration != Alteration::breached);
}

bool prepare_map(uintptr_t start, size_t size) {
  constexpr size_t kLeafReach = size_t{1} << kLeafShift;
  for (uintptr_t at = align_down(start, kLeafReach); at < start + size; at += kLeafReach) {
    if (load_acquire(leaf_of(at)) == nullptr && !add_leaf(at)) return false;
  }
  return true;
}

void set_map(uintptr_t start, size_t size, Span* span) {
  for (uintptr_t at = start; at < start + size; at += kUnit) {
    store_release(leaf_of(at)[static_cast<uint32_t>(at) >> kUnitShift], span);
  }
}

}  // namespace sticky::heap
