#include "heap/sweep/sweep.h"

#include <linux/futex.h>

#include "config/options.h"
#include "heap/large/fenced.h"
#include "heap/large/guards.h"
#include "heap/large/pool.h"
#include "heap/slabs/slab.h"
#include "heap/threads/reclaim.h"
#include "os/syscall.h"

namespace sticky::heap {
namespace {

constexpr size_t kSlice = 2 * kMiB;
// Up to this, a sweep is made in one go, which gives no pointer a chance to move past it.
constexpr size_t kLargestPause = 16 * kMiB;
// So many bytes are scanned for each that is freed, so a sweep ends long before the next is due.
constexpr size_t kScannedPerFreed = 64;
constexpr size_t kLeastWaiting = 4 * kMiB;

// What a sweep has to read, and what it is likely to find still pointed at. Only the last one tells
// how much of the large objects has pages.
size_t expected_cost() {
  size_t cost = std::min(load_relaxed(pages().spare.fenced_bytes_in_use), sweep().fenced_cost) +
                sweep().root_cost + sweep().retained_bytes;
  for (Arena& arena : std::span(slabs().arenas, slabs().arena_count)) {
    const os::Locked locked(arena.lock);
    cost += arena.bytes_out - arena.bytes_waiting;
  }
  return cost;
}

// The work is in proportion to this, so the time for each freed byte stays the same at any scale.
size_t threshold_for(size_t cost) { return std::max(kLeastWaiting, cost / 4); }

size_t freshly_waiting() {
  const size_t waiting = load_relaxed(pages().waiting_bytes);
  return waiting - std::min(waiting, sweep().retained_bytes);
}

void choose(Fenced& object) {
  object.candidate = 1;
  sweep().marker.choose(object, &object.candidate);
}

STICKY_RACY void choose(Slab& slab) {
  uint64_t any = 0;
  for (size_t word = 0; word * 64 < slab.slot_count; word++)
    any |= slab.candidate_bits[word] = load_acquire(slab.waiting_bits[word]);
  if (any != 0) sweep().marker.choose(slab, slab.candidate_bits);
}

// Visits the slabs and then the fenced objects, from their pools' cursors on. True once all are
// done. `on_fenced` says whether it is done with its object.
template <typename OnSlab, typename OnFenced>
bool walk(const ptrdiff_t& budget, OnSlab on_slab, OnFenced on_fenced) {
  const os::Locked locked(pages().lock);
  Slab*& slab = slabs().pool.cursor;
  for (; slab != nullptr && budget > 0; slab = AllSpans<Slab>::after(*slab)) on_slab(*slab);
  Fenced*& object = fenced_pool().cursor;
  while (slab == nullptr && object != nullptr && budget > 0 && on_fenced(*object))
    object = AllSpans<Fenced>::after(*object);
  return slab == nullptr && object == nullptr;
}

void enter(Phase phase) {
  const os::Locked locked(pages().lock);
  slabs().pool.rewind();
  fenced_pool().rewind();
  sweep().resume_at = 0;
  sweep().phase = phase;
}

bool choose_on(ptrdiff_t& budget) {
  constexpr ptrdiff_t kCostOfASpan = 512;
  const auto on_slab = [&](Slab& slab) {
    budget -= kCostOfASpan;
    choose(slab);
  };
  return walk(budget, on_slab, [&](Fenced& object) {
    budget -= kCostOfASpan;
    const Life life = load_acquire(object.life);
    if ((life == Life::resting || life == Life::waiting || life == Life::held) && object.unswept)
      choose(object);
    return true;
  });
}

// A tolerated object keeps its contents, and the program is known to go on using them.
bool scan_heap_on(Reader& reader) {
  const auto on_slab = [&](const Slab& slab) { reader.scan_slab(slab); };
  return walk(reader.budget, on_slab, [&](const Fenced& object) {
    uintptr_t& resume_at = sweep().resume_at;
    const bool holds_data = object.is_live() || (object.use == Use::tolerated &&
                                                 load_acquire(object.life) == Life::waiting);
    reader.budget -= 64;
    if (!object.extent.holds(resume_at)) resume_at = 0;
    const ptrdiff_t before = reader.budget;
    resume_at = holds_data ? reader.scan_fenced(object, resume_at) : 0;
    sweep().fenced_cost += before - reader.budget;
    return resume_at == 0;
  });
}

// No malloc will check what is retained, so it is done here. Returns the cost.
size_t release(Span& span, bool checks) {
  if (span.kind == SpanKind::slab) {
    auto& slab = static_cast<Slab&>(span);
    const size_t bytes = slab.extent.size;
    size_t checked = 0;
    for (size_t word = 0; checks && word * 64 < slab.slot_count; word++) {
      const uint64_t bits = load_acquire(slab.waiting_bits[word]) & ~slab.candidate_bits[word];
      checked += check_slots(slab, word, bits, "sweep") * slab.slot_size;
      for (uint64_t left = is_sparse(slab.slot_size) ? bits : 0; left != 0; left &= left - 1)
        purge_waiting_slot(slab, (word * 64) + std::countr_zero(left));
    }
    const bool emptied = free_candidates(slab);
    // A slab that has become empty may soon have to be purged.
    return checked + (emptied ? bytes / 2 : kKiB);
  }
  auto& object = static_cast<Fenced&>(span);
  const os::Locked locked(pages().lock);
  if (object.candidate != 0) {
    fenced_pool().note_swept(object);
    return 16 * kKiB;
  }
  sweep().marker.retained_bytes += object.unswept;
  if (object.life != Life::resting) return kKiB;
  expect_zero(object.open, report::Kind::use_after_free, describe(object), "sweep");
  return object.open.size;
}

bool release_on(ptrdiff_t& budget, bool checks = true) {
  for (Span* span = nullptr; budget > 0 && (span = sweep().marker.take_chosen()) != nullptr;)
    budget -= static_cast<ptrdiff_t>(release(*span, checks));
  return !sweep().marker.has_chosen();
}

void scan_on(ptrdiff_t& budget) {
  Sweep& state = sweep();
  Reader reader(state.marker, state.buffers, budget);
  bool has_mappings = reader.has_kernel();
  if (state.phase == Phase::scanning_heap && scan_heap_on(reader)) {
    state.phase = Phase::scanning_roots;
    state.root_cost = 0;
    const os::Locked locked(pages().lock);
    has_mappings = has_mappings && state.mappings.list(state.buffers.copy);
  }
  if (state.phase == Phase::scanning_roots) {
    const ptrdiff_t before = reader.budget;
    if (!has_mappings) {
      expect_fewer_roots();
      scan_known_roots(reader);
    }
    if (!has_mappings || state.mappings.scan(reader)) state.phase = Phase::releasing;
    state.root_cost += before - reader.budget;
  }
  budget = reader.budget;
}

// Not inlined, so that this thread's registers are on its stack.
STICKY_NOINLINE void work(size_t bytes) {
  __builtin_unwind_init();
  Sweep& state = sweep();
  const uint64_t start_ms = os::coarse_milliseconds();
  auto budget = static_cast<ptrdiff_t>(bytes);
  if (state.phase == Phase::idle) {
    check_cached_slots();
    state.marker.retained_bytes = state.fenced_cost = 0;
    enter(Phase::choosing);
  }
  if (state.phase == Phase::choosing && choose_on(budget)) enter(Phase::scanning_heap);
  if (state.phase == Phase::scanning_heap || state.phase == Phase::scanning_roots) scan_on(budget);
  if (state.phase == Phase::releasing && release_on(budget)) {
    state.phase = Phase::idle;
    store_relaxed(state.retained_bytes, state.marker.retained_bytes);
    add_relaxed(state.count, 1);
  }
  add_relaxed(state.busy_ms, os::coarse_milliseconds() - start_ms);
}

// Threads that free faster than one can sweep must wait for it. But it may be waiting for the
// loader's lock, which the caller may hold, so none waits for ever.
bool take_turn() {
  constexpr timespec kPause{.tv_sec = 0, .tv_nsec = 200000};
  constexpr int kMostPauses = 500;
  Pages& all = pages();
  for (int pauses = 0; !all.sweep_lock.try_lock(); pauses++) {
    if (pauses == kMostPauses || all.pace() < load_relaxed(all.sweep_is_late_at)) return false;
    const uint32_t never = 0;
    os::sys(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, &kPause);
  }
  return true;
}

}  // namespace

bool start_sweep() {
  store_relaxed(pages().sweep_is_due_at, roots.settings.sweep ? kLeastWaiting : SIZE_MAX);
  return !roots.settings.scans() || pages().metadata.place(roots.sweep);
}

void expect_fewer_roots() {
  if (!roots.settings.sweep ||
      __atomic_exchange_n(&config::sweep_has_fewer_roots, true, __ATOMIC_RELAXED)) {
    return;
  }
  os::say(
      "warning: sweep=1 has fewer roots, since this process may not read /proc/self: it misses "
      "pointers in memory from mmap, in closed pages, and on the stacks of threads that never "
      "allocate");
}

void advance_sweep(bool wanted) {
  if (Lock::is_inside() || !take_turn()) return;
  Sweep& state = sweep();
  Pages& all = pages();
  const size_t cost = expected_cost();
  const size_t threshold = threshold_for(cost);
  const size_t now = all.pace();
  if (state.phase != Phase::idle) {
    const size_t owed = (now - std::min(now, state.pace)) * kScannedPerFreed;
    const size_t bytes = std::clamp(owed, kSlice, kLargestPause);
    state.pace = std::min(now, state.pace + (bytes / kScannedPerFreed));
    work(bytes);
  } else if (freshly_waiting() < threshold) {
    state.growth = all.spare.growth();
  } else if (wanted || all.spare.growth() != state.growth || freshly_waiting() >= 2 * threshold) {
    // Free memory is used up first, within reason: else each sweep would leave a larger heap.
    state.pace = now;
    work(cost <= kLargestPause ? 2 * kLargestPause : kSlice);
  }
  const bool idle = state.phase == Phase::idle;
  const size_t missing = threshold - std::min(threshold, freshly_waiting());
  const size_t due =
      idle ? now + std::clamp(missing, kUnit / 4, kMiB) : state.pace + (kSlice / kScannedPerFreed);
  store_relaxed(all.sweep_is_due_at, due);
  store_relaxed(all.sweep_is_late_at, (idle ? now + missing : state.pace) + (threshold / 4));
  all.sweep_lock.unlock();
}

void abandon_sweep() {
  while (sweep().marker.take_chosen() != nullptr) continue;
  sweep().phase = Phase::idle;
}

void sweep_now() {
  const os::Locked locked(pages().sweep_lock);
  abandon_sweep();
  work(PTRDIFF_MAX);
}

void release_unswept() {
  static constinit bool said = false;
  const os::Locked locked(pages().sweep_lock);
  abandon_sweep();
  ptrdiff_t budget = PTRDIFF_MAX;
  enter(Phase::choosing);
  choose_on(budget);
  if (sweep().marker.has_chosen() && !std::exchange(said, true)) {
    os::say(
        "warning: sweep=1 reuses memory that may still be pointed at, because address space has "
        "run out");
  }
  release_on(budget, false);
  sweep().phase = Phase::idle;
  store_relaxed(sweep().retained_bytes, 0);
}

void add_sweep_statistics(Statistics& total) {
  total.sweeps = load_relaxed(sweep().count);
  total.sweep_ms = load_relaxed(sweep().busy_ms);
  total.waiting_bytes = load_relaxed(pages().waiting_bytes);
  total.retained_bytes = load_relaxed(sweep().retained_bytes);
}

}  // namespace sticky::heap
