#include "heap/slabs/arena.h"

#include <utility>

#include "heap/pages/pages.h"
#include "heap/slabs/free_slot.h"
#include "heap/slabs/slab.h"
#include "os/process.h"

namespace sticky::heap {
namespace {

constexpr uint16_t kAnywhere = UINT16_MAX;

constexpr size_t kQuarantineBytes[] = {256 * kKiB, kMiB};
// Enough for the smallest slots, and for a batch that comes before any leave.
constexpr size_t kQuarantineLength = (kQuarantineBytes[0] / 8) + (16 * kLargestCapacity);

// What a slot counts for in a quarantine.
size_t room_of(Slot slot) { return slot.slab().slot_size - 8; }

bool is_full(const Slab& slab) { return slab.free_count == 0 && slab.blank_count == 0; }

Slab* open_slab(Arena& arena, BinId bin) {
  const os::Locked locked(pages().lock);
  Slab* const slab = slabs().pool.take(bin);
  if (slab == nullptr) return nullptr;
  store_relaxed(slab->arena, &arena - slabs().arenas);
  arena.open_slabs[bin].push_back(*slab);
  return slab;
}

// The set bits of the first word that has any, from bit `index` on and round the end. Moves `index`
// into that word.
STICKY_INLINE uint64_t next_bits(const Slab& slab, const uint64_t* set, size_t& index) {
  uint64_t bits = index < slab.slot_count ? set[index / 64] & (~uint64_t{0} << (index % 64)) : 0;
  while (bits == 0) {
    index = align_down(index, 64) + 64;
    if (index >= slab.slot_count) index = 0;
    bits = set[index / 64];
  }
  return bits;
}

void prepare_run(Slab& slab, size_t wanted) {
  size_t from = slab.next_blank;
  const uint64_t bits = next_bits(slab, slab.blank_bits, from);
  from = align_down(from, 64) + std::countr_zero(bits);
  const size_t to = from + std::min<size_t>(std::countr_one(bits >> (from % 64)), wanted);
  prepare_slots(slab, from, to);
  slab.next_free = from;
  slab.next_blank = to;
}

// Slots that were in use before come first, since they have their memory. Returns where it stopped.
Slot* take_from(Slab& slab, os::Random& random, bool scattered, Slot* out, const Slot* end) {
  // A child starts among the blank ones, since the few that are free are its siblings' too.
  const bool restart = std::exchange(slab.forks, slabs().forks) != slabs().forks;
  if (restart || scattered) {
    slab.next_blank = random.next() % slab.slot_count;
    slab.next_free = kAnywhere;
  }
  if (slab.free_count == 0 || (restart && slab.blank_count != 0)) prepare_run(slab, end - out);
  const size_t count = std::min<size_t>(end - out, slab.free_count);
  const size_t slot_size = slab.slot_size;
  size_t index = slab.next_free;
  if (index == kAnywhere) index = slab.free_count > 1 ? random.next() % slab.slot_count : 0;
  for (end = out + count; out != end;) {
    uint64_t bits = next_bits(slab, slab.free_bits, index);
    const size_t base = align_down(index, 64);
    const uintptr_t addresses = slab.slot(base);
    const uint64_t before = bits;
    do {
      const size_t bit = std::countr_zero(bits);
      // malloc is about to read it, and it may have been out of the cache for long.
      __builtin_prefetch(pointer_to(addresses + (bit * slot_size)));
      *out++ = Slot(slab, base + bit);
      bits &= bits - 1;
    } while (bits != 0 && out != end);
    slab.free_bits[base / 64] ^= before ^ bits;
  }
  slab.next_free = index;
  slab.free_count -= count;
  slab.spare_since = load_relaxed(slabs().period);
  return out;
}

// For slots whose free bits have just been set.
void count_as_free(Arena& arena, Slab& slab, size_t count) {
  if (is_full(slab)) arena.open_slabs[slab.bin].push_back(slab);
  slab.next_free = kAnywhere;
  slab.free_count += count;
  arena.slots_out -= count;
  arena.bytes_out -= count * slab.slot_size;
  if (!arena.loose.holds(slab)) arena.loose.push_back(slab);
  if (slab.slots_out() == 0) {
    arena.loose.remove(slab);
    arena.open_slabs[slab.bin].remove(slab);
    const os::Locked locked(pages().lock);
    slabs().pool.give(slab);
  }
}

// Enters slots, which may belong to any arena, in their slabs: as free, or as waiting for a sweep.
template <bool Waiting>
STICKY_INLINE void hand_in(std::span<const Slot> slots) {
  Arena* locked = nullptr;
  size_t waiting_bytes = 0;
  const Slot* const end = slots.data() + slots.size();
  for (const Slot* slot = slots.data(); slot != end;) {
    Slab& slab = slot->slab();
    // A slab changes arena only while none of its slots is out.
    Arena* const arena = &slabs().arenas[load_relaxed(slab.arena)];
    if (arena != locked) {
      if (locked != nullptr) locked->lock.unlock();
      locked = arena;
      locked->lock.lock();
    }
    uint64_t* const bits = Waiting ? slab.waiting_bits : slab.free_bits;
    const Slot* const first = slot;
    do {
      STICKY_ASSERT(!has_bit(bits, slot->index()) && !is_live(slab.states[slot->index()]));
      uint64_t& word = bits[slot->index() / 64];
      store_release(word, word | (uint64_t{1} << (slot->index() % 64)));
      slot++;
    } while (slot != end && &slot->slab() == &slab);
    const size_t count = slot - first;
    if (Waiting) {
      arena->slots_waiting += count;
      arena->bytes_waiting += count * slab.slot_size;
      waiting_bytes += count * slab.slot_size;
    } else {
      count_as_free(*arena, slab, count);
    }
  }
  if (locked != nullptr) locked->lock.unlock();
  if (waiting_bytes != 0) pages().count_waiting(waiting_bytes);
}

void hand_in_freed(std::span<const Slot> slots) {
  roots.settings.sweep ? hand_in<true>(slots) : return_slots(slots);
}

// Lets go the slots that have enough others behind them, or all.
void release_oldest(Arena& arena, size_t which, bool all) {
  Quarantine& queue = arena.quarantines[which];
  Slot leaving[2 * kLargestCapacity];
  for (size_t count = std::size(leaving); count == std::size(leaving);) {
    {
      const os::Locked locked(arena.lock);
      for (count = 0; count < std::size(leaving) && queue.count != 0; count++) {
        leaving[count] = queue.slots[queue.oldest];
        const size_t behind = queue.bytes - room_of(leaving[count]);
        if (!all && behind < kQuarantineBytes[which]) break;
        queue.oldest = (queue.oldest + 1) % kQuarantineLength;
        queue.bytes = behind;
        queue.count--;
      }
    }
    hand_in_freed({leaving, count});
  }
}

}  // namespace

bool start_arenas() {
  slabs().forks = 1;
  const size_t cpus = os::cpu_count();
  slabs().arena_count = cpus == 0 ? kArenaCount : std::clamp<size_t>(2 * cpus, 4, kArenaCount);
  for (Arena& arena : slabs().arenas) {
    if (!pages().metadata.place(arena.open_slabs, lane_count() * kBinsPerLane)) return false;
  }
  return slabs().pool.start();
}

size_t take_slots(Arena& arena, BinId bin, os::Random& random, std::span<Slot> slots) {
  // Too few to be shuffled well.
  const bool scattered = roots.settings.strict && slots.size() < 8;
  Slot* out = slots.data();
  const Slot* const end = out + slots.size();
  const os::Locked locked(arena.lock);
  while (out != end) {
    Slab* slab = arena.open_slabs[bin].front();
    if (slab == nullptr) slab = open_slab(arena, bin);
    if (slab == nullptr) break;
    out = take_from(*slab, random, scattered, out, end);
    if (is_full(*slab)) arena.open_slabs[bin].remove(*slab);
  }
  const size_t count = out - slots.data();
  arena.slots_out += count;
  arena.bytes_out += count * kSlotSizes[class_of(bin)];
  return count;
}

void return_slots(std::span<const Slot> slots) { hand_in<false>(slots); }

bool free_candidates(Slab& slab) {
  Arena& arena = slabs().arenas[slab.arena];
  const os::Locked locked(arena.lock);
  size_t count = 0;
  for (size_t word = 0; word * 64 < slab.slot_count; word++) {
    const uint64_t bits = slab.candidate_bits[word];
    STICKY_ASSERT((slab.waiting_bits[word] & bits) == bits);
    slab.waiting_bits[word] ^= bits;
    slab.free_bits[word] |= bits;
    count += std::popcount(bits);
  }
  arena.slots_waiting -= count;
  arena.bytes_waiting -= count * slab.slot_size;
  add_relaxed(pages().waiting_bytes, -(count * slab.slot_size));
  const bool all = count == slab.slots_out();
  if (count != 0) count_as_free(arena, slab, count);
  return all;
}

void purge_waiting_slot(Slab& slab, size_t index) {
  // Tags would go with the pages, and compiled checks know a freed object by its wipe.
  const auto& traits = backing().traits;
  if (traits.memory_tags || traits.slot_tags || roots.settings.for_bounds || slab.pins != 0) return;
  const os::Locked locked(slabs().arenas[slab.arena].lock);
  Residue& residue = slab.residues[index];
  const uintptr_t start = slab.slot(index);
  const Extent inner = Extent::between(align_up(start + 1, os::page_size()),
                                       align_down(start + residue.end, os::page_size()));
  Residue left = residue;
  each_piece(start, residue.end, [&](size_t piece, uintptr_t at, size_t /*size*/) {
    if (inner.holds(at)) left.wiped[piece / 64] &= ~(uint64_t{1} << (piece % 64));
    return true;
  });
  if (!std::ranges::equal(left.wiped, residue.wiped) && backing().purge(inner)) residue = left;
}

void retire_slots(Arena& arena, std::span<const Slot> slots) {
  if (!roots.settings.strict || slots.empty()) return hand_in_freed(slots);
  const size_t slot_size = slots.front().slab().slot_size;
  const size_t which = slot_size <= kLargestSmallSlot ? 0 : 1;
  Quarantine& queue = arena.quarantines[which];
  {
    const os::Locked locked(arena.lock);
    if (queue.slots == nullptr) {
      const os::Locked pages_locked(pages().lock);
      (void)pages().metadata.place(queue.slots, kQuarantineLength);
    }
    for (; queue.slots != nullptr && !slots.empty() && queue.count < kQuarantineLength;
         slots = slots.subspan(1)) {
      queue.slots[(queue.oldest + queue.count++) % kQuarantineLength] = slots.front();
      queue.bytes += room_of(slots.front());
    }
  }
  hand_in_freed(slots);
  release_oldest(arena, which, false);
}

bool purge_loose_slabs(bool all) {
  constexpr size_t kSlabsPerCall = 8;
  constexpr size_t kMostLooks = 256;
  constexpr uint64_t kIdlePeriods = 6;
  size_t purged = 0;
  for (Arena& arena : std::span(slabs().arenas, slabs().arena_count)) {
    const os::Locked locked(arena.lock);
    const Slab* const last = arena.loose.back();
    for (size_t looks = 0; last != nullptr && (all || looks < kMostLooks); looks++) {
      Slab& slab = *arena.loose.front();
      arena.loose.remove(slab);
      if (all || (slab.slots_out() < slab.free_count &&
                  slab.spare_since + kIdlePeriods <= load_relaxed(slabs().period))) {
        const os::Locked pages_locked(pages().lock);
        slabs().pool.purge_between_objects(slab, false);
        if (++purged == kSlabsPerCall && !all) return true;
      } else {
        arena.loose.push_back(slab);
      }
      if (&slab == last) break;
    }
  }
  return false;
}

void unmap_between_objects() {
  for (Arena& arena : slabs().arenas) {
    const os::Locked locked(arena.lock);
    const os::Locked pages_locked(pages().lock);
    for (BinId bin = 0; arena.slots_out != 0 && bin < lane_count() * kBinsPerLane; bin++) {
      arena.open_slabs[bin].for_each([&](Slab& slab) {
        slabs().pool.purge_between_objects(slab, true);
        if (is_full(slab)) arena.open_slabs[bin].remove(slab);
      });
    }
  }
}

void check_quarantines(Arena& arena, const char* call) {
  const os::Locked locked(arena.lock);
  for (const Quarantine& queue : arena.quarantines) {
    for (size_t i = 0; i < queue.count; i++) {
      const Slot slot = queue.slots[(queue.oldest + i) % kQuarantineLength];
      check_slot(slot.slab(), slot.index(), call);
    }
  }
}

void empty_quarantines(Arena& arena) {
  for (size_t which = 0; which < std::size(arena.quarantines); which++)
    release_oldest(arena, which, true);
}

}  // namespace sticky::heap
