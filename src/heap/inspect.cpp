// Looking at the whole heap: statistics, the check of every guard, and the validator.
#include "heap/fork.h"
#include "heap/large/fenced.h"
#include "heap/large/guards.h"
#include "heap/large/pool.h"
#include "heap/map/span_map.h"
#include "heap/slabs/damage.h"
#include "heap/slabs/slab.h"
#include "heap/threads/reclaim.h"
#include "os/text.h"

namespace sticky::heap {
namespace {

constexpr const char* kAtExit = "exit";

// Its thread may free or resize an object while it is looked at, so damage must be seen often.
template <typename IsDamaged>
bool stays_damaged(IsDamaged is_damaged) {
  constexpr int kLooks = 16;
  for (int look = 0; look < kLooks; look++) {
    if (!is_damaged()) return false;
  }
  return true;
}

void check_slab(const Slab& slab) {
  // A watch may have closed its pages.
  if (slab.pins != 0) return;
  check_free_slots(slab, 0, slab.slot_count);
  for (size_t index = 0; index < slab.slot_count; index++) {
    const SlotState state = load_acquire(slab.states[index]);
    const auto is_damaged = [&] {
      return !guards_are_whole(slab, index, state) && load_acquire(slab.states[index]) == state;
    };
    // A program may have protected the pages that it asked for, guard bytes and all.
    const uintptr_t end = slab.slot(index + 1) - state;
    const bool has_own_pages =
        slab.slot(index) % os::page_size() == 0 && end % os::page_size() != 0;
    if (is_live(state) && (!has_own_pages || os::is_readable(end)) && stays_damaged(is_damaged))
      report_damaged_guards(slab, index, kAtExit);
  }
}

const char* validate_slab(const Slab& slab) {
  for (uintptr_t at = slab.extent.base; at < slab.extent.end(); at += kUnit) {
    if (span_at(at) != &slab) return "a slab is not in the map";
  }
  if (slab.slot(slab.slot_count) > slab.extent.end()) return "a slab's slots do not fit in it";
  size_t free_count = 0;
  size_t blank_count = 0;
  for (size_t index = 0; index < slab.slot_count; index++) {
    const SlotState slot = load_relaxed(slab.states[index]);
    const bool is_free = has_bit(slab.free_bits, index);
    const bool is_blank = has_bit(slab.blank_bits, index);
    free_count += is_free ? 1 : 0;
    blank_count += is_blank ? 1 : 0;
    if (is_free ? is_blank || is_live(slot) : is_blank && is_live(slot))
      return "a slot is in two states";
    if (is_live(slot) && (slot > slab.slot_size || slot < roots.redzone))
      return "an object does not fit its slot";
  }
  return free_count == slab.free_count && blank_count == slab.blank_count
             ? nullptr
             : "a slab's free slots do not add up";
}

const char* validate_locked() {
  const char* broken = fenced_pool().validate();
  const auto note = [&](const char* found) { broken = broken != nullptr ? broken : found; };
  note(slabs().pool.validate());
  for (const Ground ground : {Ground::joined, Ground::window}) note(commons(ground).validate());
  size_t slots_out = 0;
  size_t slab_bytes = 0;
  size_t open_slabs = 0;
  slabs().pool.for_each([&](const Slab& slab) {
    note(validate_slab(slab));
    const size_t out = slab.slots_out();
    slots_out += out;
    slab_bytes += out != 0 ? slab.extent.size : 0;
    open_slabs += out != 0 && slab.free_count + slab.blank_count != 0 ? 1 : 0;
  });
  for (const Arena& arena : slabs().arenas) {
    slots_out -= arena.slots_out;
    for (BinId bin = 0; bin < lane_count() * kBinsPerLane; bin++)
      arena.open_slabs[bin].for_each([&](const Slab&) { open_slabs--; });
  }
  if (slots_out != 0) note("the arenas and the slabs disagree on the slots in use");
  if (open_slabs != 0) note("a slab with room is in no arena");
  if (slab_bytes != pages().spare.slab_bytes_in_use)
    note("the pool and the slabs disagree on the memory in use");
  return broken;
}

}  // namespace

// Other threads go on using their caches, so this is only as exact as they are quiet.
Statistics statistics() {
  Statistics total{};
  if (Lock::is_inside()) return total;
  size_t unused = 0;
  size_t unused_bytes = 0;
  const os::Locked registry_locked(registry().lock);
  for (Cache* cache = registry().all; cache != nullptr; cache = cache->next) {
    const os::Locked locked(cache->lock);
    cache->each_used_bin([&](BinId id, const Bin& bin) {
      const size_t count = load_relaxed(bin.end) - bin.first - load_relaxed(bin.next);
      unused += count;
      unused_bytes += count * kSlotSizes[class_of(id)];
    });
  }
  for (Arena& arena : slabs().arenas) {
    const os::Locked locked(arena.lock);
    total.objects += arena.slots_out;
    total.allocated_bytes += arena.bytes_out;
    unused += arena.slots_waiting;
    unused_bytes += arena.bytes_waiting;
    for (const Quarantine& queue : arena.quarantines) {
      unused += queue.count;
      unused_bytes += queue.bytes + (8 * queue.count);
    }
  }
  total.objects -= std::min(total.objects, unused);
  total.allocated_bytes -=
      std::min(total.allocated_bytes, unused_bytes + (total.objects * roots.redzone));
  const os::Locked locked(pages().lock);
  total.active_bytes = pages().spare.slab_bytes_in_use;
  total.spare_bytes = pages().spare.bytes();
  fenced_pool().add_statistics(total);
  if (roots.settings.sweep) add_sweep_statistics(total);
  total.mapped_bytes = load_relaxed(pages().mapped_bytes);
  total.metadata_bytes = pages().metadata.bytes();
  total.purged_bytes = load_relaxed(pages().purged_bytes);
  return total;
}

bool guard_pages_are_scarce() {
  const os::Locked locked(pages().lock);
  return fenced_pool().is_scarce();
}

void check_everything() {
  // exit may be called by a signal handler that has interrupted malloc.
  if (os::Lock::any_is_held())
    return os::say("warning: exit has interrupted the allocator, so nothing was checked");
  return_waiting_slots();
  lock_all();
  slabs().pool.for_each(check_slab);
  fenced_pool().for_each([](const Fenced& object) {
    const auto is_damaged = [&] {
      return load_acquire(object.life) == Life::live && !check_guards(object, nullptr) &&
             load_acquire(object.life) == Life::live;
    };
    if (object.tag == object.own_tag && stays_damaged(is_damaged)) check_guards(object, kAtExit);
    if (object.life == Life::resting)
      expect_zero(object.open, report::Kind::use_after_free, describe(object), kAtExit);
  });
  unlock_all();
}

const char* validate() {
  lock_all();
  const char* const broken = validate_locked();
  unlock_all();
  return broken;
}

}  // namespace sticky::heap
