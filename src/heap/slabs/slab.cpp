#include "heap/slabs/slab.h"

#include "heap/map/span_map.h"
#include "heap/pages/pages.h"
#include "heap/slabs/damage.h"
#include "heap/slabs/free_slot.h"
#include "os/libc.h"
#include "os/random.h"

namespace sticky::heap {
namespace {

using Words = tag::Vectors<16>;

// Where each array lies in a slab's one block of metadata.
struct Arrays {
  size_t blank_bits;
  size_t residues;
  size_t states;
  size_t histories;
  size_t tags;
  size_t size;

  Arrays(size_t slots, size_t slot_size)
      : blank_bits(align_up(slots, 64) / 8),
        residues((roots.settings.scans() ? 4 : 2) * blank_bits),
        states(residues + (is_sparse(slot_size) ? slots * sizeof(Residue) : 0)),
        histories(states + align_up(slots * sizeof(SlotState), alignof(History))),
        tags(histories + (roots.settings.keep_history ? slots * sizeof(History) : 0)),
        size(tags + (backing().traits.slot_tags ? slots : 0)) {}
};

// Calls `visit` with the index of each word that the range touches, and the range's bits in it.
template <typename Visit>
void each_word(size_t from, size_t to, Visit visit) {
  while (from < to) {
    const size_t count = std::min(to - from, 64 - (from % 64));
    visit(from / 64, (~uint64_t{0} >> (64 - count)) << (from % 64));
    from += count;
  }
}

void give_first_tag(Slab& slab, size_t index) {
  const tag::Plan& plan = plan_of(slab.domain);
  if (slab.tags[index] != 0) return;
  const unsigned generation = plan.generations() > 1 ? os::random() % plan.generations() : 0;
  retag_slot(slab, index, plan.tag(place_in_plan(index), generation));
}

// Blank memory has tag 0, so it must not come near a slot that can have that too.
void tag_slot(Slab& slab, size_t index) {
  const tag::Plan& plan = plan_of(slab.domain);
  const size_t reach = plan.can_have(place_in_plan(index), 0) ? plan.neighbours : 0;
  for (size_t near = index - reach; near <= index + reach; near++) give_first_tag(slab, near);
}

}  // namespace

Geometry geometry_of(size_t slot_size, const tag::Plan& plan) {
  const size_t margin = plan.neighbours * slot_size;
  const size_t alignment = std::min(slot_size & -slot_size, kLargestSlotAlignment);
  const size_t first_slot = align_up(std::max(margin, tag::kGranule), alignment);
  const bool dense = !is_sparse(slot_size);
  const size_t overhead = first_slot + margin;
  for (size_t size = align_up(overhead + (std::max<size_t>(plan.neighbours, 1) * slot_size), kUnit);
       ; size += kUnit) {
    size_t count = (size - overhead) / slot_size;
    count -= (count + 1) % plan.period();
    // The unused end counts against every limit, and on huge pages it is real memory.
    const bool wasteful = margin == 0 && size - (count * slot_size) > size / (dense ? 14 : 8);
    if (!wasteful) return {size, first_slot, count};
  }
}

void add_pins(Slab& slab, int count) {
  store_relaxed(slab.pins, slab.pins + count);
  const bool small = slab.slot_size <= kLargestSmallSlot && slab.pins == 0;
  store_relaxed(slab.small_bytes, small ? slab.slot_bytes : 0);
}

Slab* create_slab(const Extent& extent, BinId bin) {
  const size_t slot_size = kSlotSizes[class_of(bin)];
  const tag::Plan& plan = plan_of(domain_of(bin));
  const Geometry geometry = geometry_of(slot_size, plan);
  const Arrays arrays(geometry.slot_count, slot_size);
  Metadata& metadata = pages().metadata;
  auto* const block = static_cast<uint8_t*>(metadata.allocate(arrays.size));
  if (block == nullptr) return nullptr;
  static_assert(kNeverUsed == 0xffff, "states are set bytewise");
  os::set_bytes(block, 0, arrays.states);
  os::set_bytes(block + arrays.states, 0xff, arrays.histories - arrays.states);
  os::set_bytes(block + arrays.histories, 0, arrays.size - arrays.histories);

  Slab& slab = *metadata.new_span<Slab>(SpanKind::slab, extent);
  slab.first = extent.base + geometry.first_slot;
  slab.free_bits = reinterpret_cast<uint64_t*>(block);
  slab.blank_bits = reinterpret_cast<uint64_t*>(block + arrays.blank_bits);
  if (roots.settings.scans()) {
    slab.waiting_bits = reinterpret_cast<uint64_t*>(block + (2 * arrays.blank_bits));
    slab.candidate_bits = reinterpret_cast<uint64_t*>(block + (3 * arrays.blank_bits));
  }
  slab.residues = reinterpret_cast<Residue*>(block + arrays.residues);
  slab.states = reinterpret_cast<SlotState*>(block + arrays.states);
  if (roots.settings.keep_history)
    slab.histories = reinterpret_cast<History*>(block + arrays.histories);
  if (backing().traits.slot_tags) slab.tags = block + arrays.tags;
  if (backing().traits.memory_tags) slab.memory_tags = slab.tags;
  slab.guard = tag::draw_pattern();
  slab.reciprocal = reciprocal_of(slot_size);
  slab.slot_size = slot_size;
  slab.slot_count = slab.blank_count = geometry.slot_count;
  each_word(0, slab.slot_count, [&](size_t word, uint64_t bits) { slab.blank_bits[word] = bits; });
  slab.slot_bytes = slot_size * geometry.slot_count;
  slab.untagged_bytes = slab.tags == nullptr ? slab.slot_bytes : 0;
  slab.bin = bin;
  slab.bin_offset = offset_of(bin);
  slab.size_class = class_of(bin);
  slab.domain = domain_of(bin);
  slab.inherited_tags = backing().last_tags(extent);
  slab.generation = os::random() % plan.generations();
  add_pins(slab, 0);
  set_map(extent.base, extent.size, &slab);
  return &slab;
}

void delete_slab(Slab& slab) {
  set_map(slab.extent.base, slab.extent.size, vacant_span());
  pages().metadata.release(slab.free_bits, Arrays(slab.slot_count, slab.slot_size).size);
  pages().metadata.delete_span(slab);
}

// The redzone between two slots is there, and may be holding damage, unless both are blank.
void prepare_slots(Slab& slab, size_t from, size_t to) {
  const bool tagged = slab.memory_tags != nullptr;
  const size_t redzone = roots.redzone;
  const size_t body = slab.slot_size - redzone;
  const bool sparse = is_sparse(slab.slot_size);
  const uint64_t guard = slab.guard;
  const auto lay_redzone = [=](uintptr_t at) {
    if (redzone != 0) tag::word_at(at) = tag::word_at(at + redzone - 8) = guard;
  };
  if (!tagged && (from == 0 || has_bit(slab.blank_bits, from - 1)))
    lay_redzone(slab.slot(from) - redzone);
  const bool has_last = !tagged && to != slab.slot_count && !has_bit(slab.blank_bits, to);
  // Without tags the slots of a run can be wiped as one.
  const size_t run = tagged || sparse ? 1 : to - from;
  for (size_t index = from; index < to; index += run) {
    if (tagged) tag_slot(slab, index);
    const uintptr_t start = reach_slot(slab, index);
    const uintptr_t last = start + (run * slab.slot_size) - redzone;
    if (sparse) slab.residues[index] = {.fresh = true};
    if (!sparse && last != start) Words::fill(start, last - start, tag::roots.wipe);
    for (uintptr_t at = start + body; at != last; at += body + redzone) lay_redzone(at);
    if (!has_last || index + run != to) lay_redzone(last);
  }
  each_word(from, to, [&](size_t word, uint64_t bits) {
    STICKY_ASSERT((slab.blank_bits[word] & bits) == bits);
    slab.blank_bits[word] &= ~bits;
    slab.free_bits[word] |= bits;
  });
  slab.blank_count -= to - from;
  slab.free_count += to - from;
}

void check_slot(const Slab& slab, size_t index, const char* call) {
  const uintptr_t pointer = reach_slot(slab, index);
  const auto holds = [](const Part& part) __attribute__((always_inline)) {
    return Words::hold(part.start, part.size, part.word);
  };
  if (!each_part(slab, index, pointer, holds)) report_damaged_slot(slab, index, pointer, call);
}

size_t check_slots(const Slab& slab, size_t word, uint64_t bits, const char* call) {
  for (uint64_t left = bits; left != 0; left &= left - 1)
    check_slot(slab, (word * 64) + std::countr_zero(left), call);
  return std::popcount(bits);
}

void check_free_slots(const Slab& slab, size_t from, size_t to) {
  each_word(from, to, [&](size_t word, uint64_t range) {
    const uint64_t waiting = slab.waiting_bits != nullptr ? slab.waiting_bits[word] : 0;
    check_slots(slab, word, (slab.free_bits[word] | waiting) & range, "malloc");
  });
}

void blank_slots(Slab& slab, size_t from, size_t to) {
  check_free_slots(slab, from, to);
  each_word(from, to, [&](size_t word, uint64_t range) {
    const uint64_t bits = slab.free_bits[word] & range;
    slab.free_bits[word] ^= bits;
    slab.blank_bits[word] |= bits;
    slab.free_count -= std::popcount(bits);
    slab.blank_count += std::popcount(bits);
  });
}

// A blank neighbour will take the redzone between them for laid.
void lose_slots(Slab& slab, size_t from, size_t to) {
  const auto lay_redzone_before = [&](size_t index) {
    tag::fill(slab.slot(index) - roots.redzone, roots.redzone, slab.guard);
  };
  if (from != 0 && has_bit(slab.blank_bits, from - 1)) lay_redzone_before(from);
  if (to != slab.slot_count && has_bit(slab.blank_bits, to)) lay_redzone_before(to);
  each_word(from, to, [&](size_t word, uint64_t bits) {
    STICKY_ASSERT((slab.blank_bits[word] & bits) == bits);
    slab.blank_bits[word] &= ~bits;
  });
  slab.blank_count -= to - from;
  slab.lost_count += to - from;
}

void blank_slab(Slab& slab) {
  STICKY_ASSERT(slab.slots_out() == 0);
  blank_slots(slab, 0, slab.slot_count);
  backing().leave_slab(slab);
}

unsigned change_generation(Slab& slab, size_t index, unsigned avoided, os::Random& random) {
  const tag::Plan& plan = plan_of(slab.domain);
  const unsigned generation = plan.draw_generation(place_in_plan(index), avoided, random.next());
  store_relaxed(slab.generation, generation);
  return plan.tag(place_in_plan(index), generation);
}

uintptr_t retag_slot(Slab& slab, size_t index, unsigned tag) {
  store_relaxed(slab.tags[index], tag);
  const uintptr_t pointer = pointer_to_slot(slab, index);
  backing().lay_tag(pointer, slab.slot_size - slack_of(slab.states[index]), slab.slot_size);
  return pointer;
}

}  // namespace sticky::heap
