#include "heap/threads/reclaim.h"

#include "heap/fenced/pool.h"
#include "heap/space/span_map.h"
#include "os/process.h"
#include "os/text.h"

namespace sticky::heap {
namespace {

// A few of the other threads' caches, in turn.
void sweep_others(uint64_t now_ms) {
  constexpr size_t kMostVisits = 32;
  constexpr size_t kMostWithSlots = 4;
  Registry& all = registry();
  if (!all.lock.try_lock()) return;
  for (size_t visits = std::min(all.made, kMostVisits), found = 0;
       visits != 0 && found < kMostWithSlots; visits--) {
    Cache& cache = all.next_to_sweep != nullptr ? *all.next_to_sweep : *all.all;
    all.next_to_sweep = cache.next;
    if (&cache == this_thread.cache || !cache.lock.try_lock()) continue;
    found += sweep(cache, false, now_ms) ? 1 : 0;
    cache.lock.unlock();
  }
  all.lock.unlock();
}

void sweep_caches(uint64_t now_ms) {
  constexpr size_t kGrowthPerSweep = 512 * kKiB;
  Cache* const own = this_thread.cache;
  const size_t growth = load_relaxed(space().growth);
  if (own == nullptr ||
      (growth - own->growth_seen < kGrowthPerSweep && now_ms < own->tidied_ms + kDecayMs))
    return;
  own->growth_seen = growth;
  own->tidied_ms = now_ms;
  {
    const os::Locked locked(own->lock);
    sweep(*own, true, now_ms);
  }
  sweep_others(now_ms);
}

// A pass over all slabs, a few at a call, which purges the unused pages of those that nothing has
// been taken from for two passes. False once it is over.
bool thin_idle_slabs() {
  constexpr int kSlabsPerCall = 8;
  for (int i = 0; i < kSlabsPerCall; i++) {
    Slab* const slab = slabs().pool.next_in_sweep();
    if (slab == nullptr) return false;
    // Out of order, so it must not wait.
    os::Lock& lock = slabs().arenas[slab->arena].lock;
    if (!lock.try_lock()) continue;
    if (slab->slots_out() != 0 && slab->slots_out() < slab->free_count &&
        ++slab->idle_passes % 4 == 2)
      slabs().pool.thin(*slab);
    lock.unlock();
  }
  return true;
}

void drain_caches() {
  const os::Locked locked(registry().lock);
  for (Cache* cache = registry().all; cache != nullptr; cache = cache->next) {
    const os::Locked cache_locked(cache->lock);
    drain(*cache, cache == this_thread.cache);
  }
}

void trim_pools(bool exhausted) {
  const os::Locked locked(space().lock);
  slabs().pool.trim(exhausted);
  fenced_pool().trim(exhausted);
}

}  // namespace

void make_up_for_growth() {
  {
    const os::Locked locked(space().lock);
    const size_t bytes = space().growth - registry().growth_made_up;
    store_relaxed(registry().growth_made_up, space().growth);
    if (space().keeps_memory) return;
    slabs().pool.shed(fenced_pool().shed(bytes));
  }
  sweep_caches(os::coarse_milliseconds());
}

void tick() {
  constexpr uint64_t kThinningMs = 1000;
  Registry& all = registry();
  const uint64_t now = os::coarse_milliseconds();
  sweep_caches(now);
  if (now < load_relaxed(all.decayed_ms) + kDecayMs || load_relaxed(space().keeps_memory)) return;
  // Whatever is not done is taken up again by the next call.
  const os::Locked locked(space().lock);
  if (fenced_pool().decay(now) || slabs().pool.decay(now)) return;
  if (now >= all.thinned_ms + kThinningMs) {
    if (thin_idle_slabs()) return;
    all.thinned_ms = now;
  }
  store_relaxed(all.decayed_ms, now);
}

void return_waiting_slots() {
  drain_caches();
  for (Arena& arena : slabs().arenas) empty_quarantines(arena);
}

bool trim() {
  const size_t before = load_relaxed(space().purged_bytes);
  drain_caches();
  each_open_slab([](Slab& slab) {
    const os::Locked locked(space().lock);
    slabs().pool.thin(slab);
  });
  trim_pools(false);
  return load_relaxed(space().purged_bytes) != before;
}

bool make_room(size_t bytes, bool caches) {
  const size_t held = load_relaxed(space().mapped_bytes);
  if (bytes > FencedPool::kLargestObject || (bytes > held && !os::could_map(bytes - held)))
    return false;
  bool was_limited = false;
  {
    const os::Locked locked(space().lock);
    was_limited = std::exchange(space().limited, true);
  }
  if (!was_limited && roots.settings.strict) {
    os::say(
        "warning: address space has run out, so hardening=strict now reuses addresses "
        "between sizes and callers, and shortens its quarantine");
  }
  if (caches) return_waiting_slots();
  trim_pools(true);
  return true;
}

void keep_memory(bool keep) {
  const os::Locked locked(space().lock);
  store_relaxed(space().keeps_memory, keep);
  // A new leaf of the map would cost page faults later.
  if (keep) (void)prepare_map(space().cursor, size_t{1} << kLeafShift);
}

}  // namespace sticky::heap
