#include "heap/fork.h"

#include "heap/large/guards.h"
#include "heap/large/pool.h"
#include "heap/map/span_map.h"
#include "heap/pages/pages.h"
#include "heap/pages/plot.h"
#include "heap/slabs/slab.h"
#include "heap/threads/registry.h"
#include "os/process.h"
#include "tag/alias.h"
#include "tag/pattern.h"

namespace sticky::heap {
namespace {

bool lock_soon(Lock& lock) {
  constexpr uint64_t kPatienceMs = 20;
  const uint64_t start = os::coarse_milliseconds();
  while (!lock.try_lock()) {
    if (os::coarse_milliseconds() > start + kPatienceMs) return false;
  }
  return true;
}

constexpr size_t kLockCount = kArenaCount + 4;

// In their order. The lock of a thread's own cache is not needed: a child never uses another's.
Lock& nth_lock(size_t n) {
  Lock* const first[] = {&pages().sweep_lock, &registry().lock, &registry().shared_turn};
  if (n < 3) return *first[n];
  return n - 3 < kArenaCount ? slabs().arenas[n - 3].lock : pages().lock;
}

void unlock_first(size_t count) {
  while (count != 0) nth_lock(--count).unlock();
}

void copy_range(uintptr_t start, uintptr_t end, uintptr_t backing) {
  const uintptr_t to = start - tag::roots.window + backing;
  os::populate(to, end - start);
  os::copy_bytes(pointer_to(to), pointer_to(start), end - start);
}

// Reading a page of shared memory creates it, so the kernel is asked which ones exist.
void copy_pages_in_use(uintptr_t start, uintptr_t end, uintptr_t backing) {
  constexpr size_t kBatch = 1024;
  const size_t page = os::page_size();
  uint8_t in_use[kBatch];
  for (; start < end; start += kBatch * page) {
    const size_t count = std::min(kBatch, (end - start) / page);
    if (!os::find_pages_in_use(start, count * page, in_use)) {
      for (size_t i = 0; i < count; i++) in_use[i] = tag::is_zero(start + (i * page), page) ? 0 : 1;
    }
    for (size_t i = 0; i < count; i++) {
      const size_t first = i;
      while (i < count && (in_use[i] & 1) != 0) i++;
      if (i != first) copy_range(start + (first * page), start + (i * page), backing);
    }
  }
}

// The copy is a little older than the child's slot states, and other threads may have made or
// resized objects in between.
void lay_guards_again() {
  slabs().pool.for_each([](const Slab& slab) {
    for (size_t index = 0; index < slab.slot_count; index++) {
      const SlotState slack = slab.states[index];
      if (is_live(slack)) tag::fill(slab.slot(index + 1) - slack, slack, slab.guard);
    }
  });
  fenced_pool().for_each([](const Fenced& object) {
    if (object.ground == Ground::window && object.life == Life::live) lay_rear_guard(object);
  });
}

}  // namespace

void lock_all() {
  for (size_t n = 0; n < kLockCount; n++) nth_lock(n).lock();
}

bool try_lock_all() {
  size_t held = 0;
  while (held < kLockCount && lock_soon(nth_lock(held))) held++;
  if (held < kLockCount) unlock_first(held);
  return held == kLockCount;
}

void unlock_all() { unlock_first(kLockCount); }

void forget_other_threads() {
  reset_map_lock();
  pages().is_forked = true;
  pages().to_scatter = 32;
  adopt_caches_after_fork();
}

void copy_heap_to(uintptr_t backing) {
  make_huge_pages_of(backing);
  slabs().pool.for_each([&](const Slab& slab) {
    const bool filled = !is_sparse(slab.slot_size) && slab.blank_count == 0;
    (filled ? copy_range : copy_pages_in_use)(slab.extent.base, slab.extent.end(), backing);
  });
  fenced_pool().for_each([&](const Fenced& object) {
    if (object.ground == Ground::window && object.is_live())
      copy_pages_in_use(object.open.base, object.open.end(), backing);
  });
}

void copy_window_to(uintptr_t backing) {
  const Extent used = pages().window.used;
  copy_pages_in_use(used.base, used.end(), backing);
}

bool adopt_copy(uintptr_t backing) {
  if (!tag::alias::install_views(backing)) return false;
  close_views_again();
  fenced_pool().for_each(
      [](Fenced& object) { guard_plot_again(object, object.life == Life::resting); });
  if (*roots.single_threaded == 0) lay_guards_again();
  return true;
}

}  // namespace sticky::heap
