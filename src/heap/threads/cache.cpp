#include "heap/threads/cache.h"

#include "heap/space/space.h"
#include "heap/threads/reclaim.h"
#include "heap/threads/registry.h"

namespace sticky::heap {
namespace {

size_t freed_count(const Bin& bin) { return load_acquire(bin.end) - bin.first; }

void return_oldest(Cache& cache, Bin& bin, size_t count) {
  retire_slots(*cache.arena, {bin.freed() + bin.first, count});
  bin.first += count;
}

void return_ready(const Cache& cache, BinId id, Bin& bin, bool own) {
  const bool is_private = class_of(id) < (load_relaxed(cache.in_crowd) ? 1 : kSmallClassCount);
  if (load_relaxed(bin.next) == 0 || (!own && is_private)) return;
  const int32_t next = __atomic_exchange_n(&bin.next, 0, __ATOMIC_RELAXED);
  bin.waited = std::max(bin.waited + next, 0);
  return_slots({bin.ready_end() + next, bin.ready_end()});
}

// Moves the freed slots to the front.
void compact(Bin& bin) {
  const size_t count = bin.end - bin.first;
  const Slot* const from = bin.freed() + bin.first;
#pragma GCC unroll 4
  for (size_t i = 0; i < count; i++) bin.freed()[i] = from[i];
  bin.first = 0;
  store_relaxed(bin.end, count);
}

void note_change(Cache& cache, BinId id, Bin& bin) {
  cache.used[id / 64] |= uint64_t{1} << (id % 64);
  bin.changes++;
}

// Draws `count` of `total` slots. Those that are left end up at the back. `to` may be `from`.
STICKY_NOINLINE void draw_slots(Slot* to, size_t count, Slot* from, size_t total, uint64_t bits) {
#pragma GCC unroll 4
  for (const size_t left = total - count; total != left; total--) {
    Slot& drawn = from[os::draw_below(total, bits)];
    const Slot slot = drawn;
    drawn = *from++;
    *to++ = slot;
  }
}

// A freed slot waits for later frees, but not for ever, since it is checked only when it is used.
size_t reuse_freed(Cache& cache, Bin& bin, const BinShape& shape) {
  constexpr size_t kLongestWait = 32;
  if (bin.end != bin.seen_end) bin.waited = 0;
  const size_t count = bin.end - bin.first;
  const bool overdue = bin.waited >= kLongestWait;
  if (count == 0 || (!overdue && count < size_t{shape.delay} + shape.choice)) return 0;
  const size_t eligible = overdue ? count : count - shape.delay;
  if (roots.settings.strict) {
    return_oldest(cache, bin, eligible);
    return 0;
  }
  const size_t drawn = std::min<size_t>(eligible, shape.batch);
  draw_slots(bin.ready_end() - drawn, drawn, bin.freed() + bin.first, eligible,
             cache.random.next());
  bin.first += drawn;
  return drawn;
}

size_t take_from_slabs(Cache& cache, BinId id, Bin& bin, size_t batch) {
  const bool strict = roots.settings.strict;
  bin.batch = std::min<size_t>(std::max(2 * bin.batch, strict ? 16 : 2), batch);
  Slot* const slots = bin.ready_end() - bin.batch;
  const size_t taken = take_slots(*cache.arena, id, cache.random, {slots, bin.batch});
  if (strict) draw_slots(slots, taken, slots, taken, cache.random.next());
  if (taken != bin.batch) std::reverse(slots, bin.ready_end());
  return taken;
}

}  // namespace

bool refill(Cache& cache, BinId id) {
  // First, since it may take ready slots back.
  if (STICKY_UNLIKELY(has_grown())) make_up_for_growth();
  Bin& bin = cache.bin(id);
  const BinShape& shape = kBinShapes[class_of(id)];
  const os::Locked locked(cache.lock);
  note_change(cache, id, bin);
  size_t count = reuse_freed(cache, bin, shape);
  if (count == 0) count = take_from_slabs(cache, id, bin, shape.batch);
  if (bin.first != 0 && bin.end + count > shape.capacity) compact(bin);
  store_relaxed(bin.next, -static_cast<int32_t>(count));
  bin.waited = bin.first == bin.end ? 0 : std::min<size_t>(bin.waited + count, UINT8_MAX);
  bin.seen_end = bin.end;
  bin.overflows = 0;
  bin.limit = shape.capacity;
  return count != 0;
}

// A program that only frees is taking a structure apart. Its slots come from all over and each
// holds on to a slab, so the bin keeps few.
void make_way(Cache& cache, BinId id) {
  constexpr size_t kTakingApart = 64;
  Bin& bin = cache.bin(id);
  const BinShape& shape = kBinShapes[class_of(id)];
  const os::Locked locked(cache.lock);
  note_change(cache, id, bin);
  bin.overflows = std::min<size_t>(bin.overflows + 1, kTakingApart);
  if (bin.spills != UINT8_MAX) bin.spills++;
  const size_t count = freed_count(bin);
  const size_t kept = bin.overflows > 2 ? shape.delay : shape.capacity / 2;
  if (count > kept) return_oldest(cache, bin, count - kept);
  compact(bin);
  bin.waited = 0;
  bin.limit =
      std::min<size_t>(bin.overflows == kTakingApart ? 3 * shape.delay : SIZE_MAX, shape.capacity);
}

void review(Cache& cache, BinId newest) {
  constexpr size_t kForAllThreads = 32 * kMiB;
  const size_t share = std::clamp(kForAllThreads / cache_count(), 256 * kKiB, 2 * kMiB);
  const os::Locked locked(cache.lock);
  cache.unreviewed_bytes = 0;
  size_t bytes = 0;
  const auto bytes_in = [](BinId id, size_t count) {
    return class_of(id) < kSmallClassCount ? 0 : count * kSlotSizes[class_of(id)];
  };
  cache.each_used_bin([&](BinId id, Bin& bin) { bytes += bytes_in(id, freed_count(bin)); });
  // First go those that have waited long enough, and then the rest but for the one just freed.
  for (const bool waited : {true, false}) {
    if (bytes <= share) return;
    cache.each_used_bin([&](BinId id, Bin& bin) {
      const size_t kept = waited || id == newest ? kBinShapes[class_of(id)].delay : 0;
      const size_t count = freed_count(bin) - std::min(freed_count(bin), kept);
      if (bytes <= share || bytes_in(id, count) == 0) return;
      bytes -= bytes_in(id, count);
      return_oldest(cache, bin, count);
    });
  }
}

void drain(Cache& cache, bool own) {
  cache.each_used_bin([&](BinId id, Bin& bin) {
    return_oldest(cache, bin, freed_count(bin));
    return_ready(cache, id, bin, own);
    bin.batch = 0;
  });
}

bool sweep(Cache& cache, bool own, uint64_t now_ms) {
  const bool long_idle = now_ms >= cache.swept_ms + kDecayMs;
  bool had_slots = false;
  cache.each_used_bin([&](BinId id, Bin& bin) {
    const uint32_t activity =
        (uint8_t(load_relaxed(bin.next)) << 16) + (load_relaxed(bin.end) << 8) + bin.changes;
    const size_t count = freed_count(bin);
    const bool idle = bin.activity == activity;
    const bool scattered = own && bin.spills > 1;
    bin.activity = activity;
    if (own) bin.spills /= 2;
    if (!idle && !scattered) return;
    const bool waits = !idle || (!long_idle && !scattered && class_of(id) < kSmallClassCount);
    const size_t kept = waits ? kBinShapes[class_of(id)].delay : 0;
    had_slots |= count > kept;
    if (count > kept) return_oldest(cache, bin, count - kept);
    return_ready(cache, id, bin, own);
    if (idle) bin.batch = 0;
  });
  store_relaxed(cache.swept_ms, now_ms);
  return had_slots;
}

void forget_ready_slots(Cache& cache) {
  const os::Locked locked(cache.lock);
  cache.each_used_bin([&](BinId id, Bin& bin) { return_ready(cache, id, bin, true); });
  cache.forks = slabs().forks;
}

}  // namespace sticky::heap
