#include "heap/threads/reclaim.h"

#include "heap/large/fenced.h"
#include "heap/large/pool.h"
#include "heap/map/span_map.h"
#include "heap/slabs/slab.h"

namespace sticky::heap {
namespace {

// Under the page lock.
void purge_due() {
  Spare& spare = pages().spare;
  while (Span* const span = spare.next_due()) {
    span->kind == SpanKind::slab ? slabs().pool.purge_due()
                                 : purge_fenced(static_cast<Fenced&>(*span));
  }
  spare.settle();
}

// One cached slot keeps a whole slab from other uses. So at each period of the clock, and whenever
// the heap has grown by a fair part, this thread's bins and those of a few others give theirs up.
void make_round_of_caches(uint64_t now_ms) {
  constexpr size_t kMostVisits = 64;
  Registry& all = registry();
  if (!all.lock.try_lock()) return;
  {
    const os::Locked locked(pages().lock);
    const Spare& spare = pages().spare;
    store_relaxed(all.next_round_at,
                  spare.growth() + std::max(512 * kKiB, spare.slab_bytes_in_use / 16));
  }
  const auto visit = [&](Cache& cache) {
    if (!cache.lock.try_lock()) return;
    return_surplus(cache, &cache == this_thread.cache, now_ms);
    cache.lock.unlock();
  };
  if (this_thread.cache != nullptr) visit(*this_thread.cache);
  for (size_t visits = std::min(all.made, kMostVisits); visits != 0; visits--) {
    Cache& cache = all.next_to_visit != nullptr ? *all.next_to_visit : *all.all;
    all.next_to_visit = cache.next;
    if (&cache != this_thread.cache) visit(cache);
  }
  all.lock.unlock();
}

void drain_caches() {
  const os::Locked locked(registry().lock);
  for (Cache* cache = registry().all; cache != nullptr; cache = cache->next) {
    const os::Locked cache_locked(cache->lock);
    drain(*cache, cache == this_thread.cache);
  }
}

// Under the page lock. Pages lie in free addresses only if the program has kept its memory.
void purge_all(bool every_mapping) {
  pages().spare.make_all_due();
  purge_due();
  if (!every_mapping && !pages().has_kept_memory) return;
  // So they do in the blocks that the sweep holds back.
  fenced_pool().for_each([](const Fenced& object) {
    if (load_acquire(object.life) == Life::held && object.ground == Ground::joined)
      (void)os::discard(object.extent.base, object.extent.size);
  });
  slabs().pool.purge_addresses(every_mapping);
  for (const Ground ground : {Ground::joined, backing().traits.ground})
    commons(ground).purge(every_mapping);
}

}  // namespace

void do_what_is_due() {
  if (pages().spare.growth() >= load_relaxed(registry().next_round_at))
    make_round_of_caches(os::coarse_milliseconds());
  const os::Locked locked(pages().lock);
  purge_due();
}

void tick() {
  Registry& all = registry();
  const uint64_t now = os::coarse_milliseconds();
  if (now < load_relaxed(all.ticked_ms) + kDecayMs || Lock::is_inside()) return;
  // What is not done in one step is taken up again by the next call.
  bool has_more = false;
  {
    const os::Locked locked(pages().lock);
    has_more = pages().spare.decay(now);
    purge_due();
  }
  if (has_more || (!keeps_memory() && purge_loose_slabs(false))) return;
  store_relaxed(all.ticked_ms, now);
  add_relaxed(slabs().period, 1);
  make_round_of_caches(now);
  if (roots.settings.sweep) advance_sweep(true);
}

void check_cached_slots() {
  for (Arena& arena : slabs().arenas) check_quarantines(arena, "sweep");
  const os::Locked locked(registry().lock);
  for (Cache* cache = registry().all; cache != nullptr; cache = cache->next) {
    const os::Locked cache_locked(cache->lock);
    cache->each_used_bin([](BinId, Bin& bin) {
      for (size_t i = bin.first; i < load_acquire(bin.end); i++)
        check_slot(bin.freed()[i].slab(), bin.freed()[i].index(), "sweep");
    });
  }
}

void return_waiting_slots() {
  drain_caches();
  for (Arena& arena : slabs().arenas) empty_quarantines(arena);
}

bool trim() {
  if (Lock::is_inside()) return false;
  const size_t before = load_relaxed(pages().purged_bytes);
  const bool keeps = __atomic_exchange_n(&pages().keeps_memory, false, __ATOMIC_RELAXED);
  drain_caches();
  // A program may call this often, so it gets a sweep only if that can free a fair amount.
  if (roots.settings.sweep) advance_sweep(true);
  purge_loose_slabs(true);
  const os::Locked locked(pages().lock);
  purge_all(false);
  const bool had_kept = std::exchange(pages().has_kept_memory, keeps);
  if (keeps) store_relaxed(pages().keeps_memory, true);
  return had_kept || load_relaxed(pages().purged_bytes) != before;
}

bool make_room(size_t bytes, Sacrifice sacrifice) {
  if (bytes > FencedPool::kLargestObject ||
      (sacrifice == Sacrifice::sweep && !roots.settings.sweep))
    return false;
  const Statistics total = statistics();
  const size_t unused = total.mapped_bytes - std::min(total.mapped_bytes, total.allocated_bytes);
  if (!backing().lacks_only(bytes, unused)) return sacrifice == Sacrifice::spare_memory;
  if (sacrifice == Sacrifice::spare_memory) {
    if (roots.settings.sweep) sweep_now();
    const os::Locked locked(pages().lock);
    purge_all(true);
    return true;
  }
  static constinit bool said = false;
  if (roots.settings.strict && !__atomic_exchange_n(&said, true, __ATOMIC_RELAXED)) {
    os::say(
        "warning: address space has run out, so hardening=strict has emptied its quarantines, and "
        "reuses free addresses between sizes and callers");
  }
  return_waiting_slots();
  if (roots.settings.sweep) sweep_now();
  if (sacrifice == Sacrifice::sweep) release_unswept();
  unmap_between_objects();
  const os::Locked locked(pages().lock);
  purge_all(true);
  slabs().pool.give_up_addresses();
  fenced_pool().give_up_addresses();
  purge_all(true);
  return true;
}

void keep_memory(bool keep) {
  static constinit bool said = false;
  if (keep && roots.settings.strict && !__atomic_exchange_n(&said, true, __ATOMIC_RELAXED)) {
    os::say(
        "warning: the program has asked malloc to keep its memory, so hardening=strict has no "
        "quarantine for large objects");
  }
  const os::Locked locked(pages().lock);
  store_relaxed(pages().keeps_memory, keep);
  pages().has_kept_memory |= keep;
  // A new leaf of the map would cost page faults later.
  if (keep) (void)prepare_map(pages().cursor, size_t{1} << kLeafShift);
}

void limit_busy_sizes(size_t size) {
  const os::Locked locked(pages().lock);
  fenced_pool().busy.limit(size);
}

}  // namespace sticky::heap
