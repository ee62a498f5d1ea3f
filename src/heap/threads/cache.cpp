#include "heap/threads/cache.h"

#include "heap/threads/reclaim.h"
#include "heap/threads/registry.h"

namespace sticky::heap {
namespace {

// The shared cache is only ever used under its turn, and by a call that has asked already.
bool is_interrupting(const Cache& cache) {
  return Lock::is_inside() && &cache != registry().shared;
}

size_t freed_count(const Bin& bin) { return load_acquire(bin.end) - bin.first; }

void return_oldest(Cache& cache, Bin& bin, size_t kept) {
  const size_t count = freed_count(bin) - std::min(freed_count(bin), kept);
  retire_slots(*cache.arena, {bin.freed() + bin.first, count});
  bin.first += count;
}

void return_ready(const Cache& cache, BinId id, Bin& bin, bool own) {
  const bool is_private = class_of(id) < kSmallClassCount && !load_relaxed(cache.in_crowd);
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

// A bin has no limit, and so no room, until it is first opened.
void open_bin(Cache& cache, BinId id, Bin& bin) {
  cache.used[id / 64] |= uint64_t{1} << (id % 64);
  bin.limit = kBinShapes[class_of(id)].capacity;
  bin.idle = false;
}

// Draws `count` of `total` slots. Those that are left end up at the back. `to` may be `from`.
// A draw takes up to 6 bits, so a random word serves for 8 and has some to spare.
STICKY_NOINLINE void draw_slots(Slot* to, size_t count, Slot* from, size_t total,
                                os::Random& random) {
  constexpr size_t kDrawsPerWord = 8;
  for (const size_t left = total - count; total != left;) {
    uint64_t bits = random.next();
    for (const size_t stop = total - std::min(total - left, kDrawsPerWord); total != stop;
         total--) {
      Slot& drawn = from[os::draw_below(total, bits)];
      const Slot slot = drawn;
      drawn = *from++;
      *to++ = slot;
    }
  }
}

// A freed slot waits for later frees, but not for ever, since it is checked only when it is used.
size_t reuse_freed(Cache& cache, Bin& bin, const BinShape& shape) {
  constexpr size_t kLongestWait = 32;
  if (bin.end != bin.seen_end) bin.waited = 0;
  const size_t count = bin.end - bin.first;
  const bool overdue = bin.waited >= kLongestWait;
  if (count == 0 || (!overdue && count < size_t{shape.delay} + shape.choice)) return 0;
  const size_t kept = overdue ? 0 : shape.delay;
  if (roots.retires_slots) {
    return_oldest(cache, bin, kept);
    return 0;
  }
  const size_t drawn = std::min<size_t>(count - kept, shape.batch);
  draw_slots(bin.ready_end() - drawn, drawn, bin.freed() + bin.first, count - kept, cache.random);
  bin.first += drawn;
  return drawn;
}

size_t take_from_slabs(Cache& cache, BinId id, Bin& bin, size_t batch) {
  const bool strict = roots.settings.strict;
  bin.batch = std::min<size_t>(std::max(2 * bin.batch, strict ? 16 : 2), batch);
  Slot* const slots = bin.ready_end() - bin.batch;
  const size_t taken = take_slots(*cache.arena, id, cache.random, {slots, bin.batch});
  if (strict) draw_slots(slots, taken, slots, taken, cache.random);
  if (taken != bin.batch) std::reverse(slots, bin.ready_end());
  return taken;
}

}  // namespace

bool refill(Cache& cache, BinId id) {
  if (STICKY_UNLIKELY(is_interrupting(cache))) return false;
  // First, since it may take ready slots back.
  catch_up();
  Bin& bin = cache.bin(id);
  const BinShape& shape = kBinShapes[class_of(id)];
  const os::Locked locked(cache.lock);
  open_bin(cache, id, bin);
  size_t count = reuse_freed(cache, bin, shape);
  if (count == 0) count = take_from_slabs(cache, id, bin, shape.batch);
  if (bin.first != 0 && bin.end + count > shape.capacity) compact(bin);
  store_relaxed(bin.next, -static_cast<int32_t>(count));
  bin.waited = bin.first == bin.end ? 0 : std::min<size_t>(bin.waited + count, UINT8_MAX);
  bin.seen_end = bin.end;
  return count != 0;
}

bool make_way(Cache& cache, BinId id) {
  if (STICKY_UNLIKELY(is_interrupting(cache))) return false;
  catch_up();
  Bin& bin = cache.bin(id);
  const os::Locked locked(cache.lock);
  open_bin(cache, id, bin);
  return_oldest(cache, bin, bin.limit / 2);
  compact(bin);
  bin.waited = 0;
  return true;
}

void review(Cache& cache, BinId newest) {
  constexpr size_t kForAllThreads = 8 * kMiB;
  if (is_interrupting(cache)) return;
  const size_t share = std::clamp(kForAllThreads / cache_count(), 16 * kKiB, 2 * kMiB);
  const os::Locked locked(cache.lock);
  cache.until_review = static_cast<ptrdiff_t>(share / 4);
  const auto bytes_in = [](BinId id, const Bin& bin) {
    return class_of(id) < kSmallClassCount
               ? 0
               : (freed_count(bin) - load_relaxed(bin.next)) * kSlotSizes[class_of(id)];
  };
  size_t bytes = 0;
  cache.each_used_bin([&](BinId id, Bin& bin) { bytes += bytes_in(id, bin); });
  // First go those that have waited long enough, and then the rest but for the one just freed.
  for (const bool waited : {true, false}) {
    if (bytes <= share) return;
    cache.each_used_bin([&](BinId id, Bin& bin) {
      if (bytes <= share || bytes_in(id, bin) == 0) return;
      bytes -= bytes_in(id, bin);
      return_oldest(cache, bin, waited || id == newest ? kBinShapes[class_of(id)].delay : 0);
      if (!waited) return_ready(cache, id, bin, true);
      bytes += bytes_in(id, bin);
    });
  }
}

void drain(Cache& cache, bool own) {
  cache.each_used_bin([&](BinId id, Bin& bin) {
    return_oldest(cache, bin, 0);
    return_ready(cache, id, bin, own);
    bin.batch = 0;
  });
}

void return_surplus(Cache& cache, bool own, uint64_t now_ms) {
  const bool has_aged = now_ms >= cache.aged_ms + kDecayMs;
  if (has_aged) cache.aged_ms = now_ms;
  cache.each_used_bin([&](BinId id, Bin& bin) {
    const uint8_t end = load_acquire(bin.end);
    if (std::exchange(bin.seen_end, end) != end) bin.waited = bin.idle = false;
    // Small slots hold little, so for those only the clock counts.
    const bool was_idle =
        (has_aged || class_of(id) >= kSmallClassCount) && std::exchange(bin.idle, true);
    return_oldest(cache, bin, was_idle ? 0 : kBinShapes[class_of(id)].delay);
    return_ready(cache, id, bin, own);
    if (was_idle) bin.batch = 0;
  });
}

void forget_ready_slots(Cache& cache) {
  const os::Locked locked(cache.lock);
  cache.each_used_bin([&](BinId id, Bin& bin) { return_ready(cache, id, bin, true); });
  cache.forks = slabs().forks;
}

}  // namespace sticky::heap
