#include "heap/slabs/slab_pool.h"

#include "heap/slabs/slab.h"

namespace sticky::heap {
namespace {

void purge_pages(const Extent& extent) {
  add_relaxed(pages().purged_bytes, extent.size);
  backing().purge(extent);
}

size_t pool_count() { return 2 * roots.settings.domain_count; }

}  // namespace

bool SlabPool::start() {
  if (!pages().metadata.place(bins_, lane_count() * kBinsPerLane) ||
      !pages().metadata.place(addresses_, pool_count())) {
    return false;
  }
  for (size_t i = 0; i < pool_count(); i++) {
    addresses_[i].configure(
        i % 2 == 0 ? Addresses::Purpose::dense_slabs : Addresses::Purpose::sparse_slabs,
        backing().traits.ground, i / 2 != kOrdinaryDomain);
  }
  return true;
}

Addresses& SlabPool::addresses_for(BinId bin) {
  return addresses_[(2 * domain_of(bin)) + (is_sparse(kSlotSizes[class_of(bin)]) ? 1 : 0)];
}

void SlabPool::wake(Slab& slab) {
  STICKY_ASSERT(slab.slots_out() == 0);
  bins_[slab.bin].resting.remove(slab);
  pages().spare.remove(slab, slab.extent.size);
}

Extent SlabPool::dissolve(Slab& slab) {
  STICKY_ASSERT(slab.blank_count + slab.lost_count == slab.slot_count);
  const Extent extent = slab.extent;
  if (cursor == &slab) cursor = AllSpans<Slab>::after(slab);
  all_.remove(slab);
  delete_slab(slab);
  return extent;
}

// The pages of a dense slab that rests in another bin. Tagged ones have margins that need tag 0.
Extent SlabPool::recycle(size_t size, const Addresses& addresses) {
  constexpr int kTries = 16;
  if (backing().traits.memory_tags || roots.settings.strict) return {};
  Span* span = pages().spare.oldest();
  for (int i = 0; i < kTries && span != nullptr; i++, span = SpareSpans<Span>::after(*span)) {
    auto& slab = static_cast<Slab&>(*span);
    if (span->kind != SpanKind::slab || span->extent.size != size ||
        &addresses_for(slab.bin) != &addresses) {
      continue;
    }
    wake(slab);
    blank_slab(slab);
    return dissolve(slab);
  }
  return {};
}

Slab* SlabPool::build(BinId bin) {
  const size_t slot_size = kSlotSizes[class_of(bin)];
  const size_t size = geometry_of(slot_size, plan_of(domain_of(bin))).size;
  Addresses& addresses = addresses_for(bin);
  Extent extent = is_sparse(slot_size) ? Extent{} : recycle(size, addresses);
  const bool recycled = static_cast<bool>(extent);
  if (!recycled) extent = addresses.take(size, true);
  if (!extent) return nullptr;
  Slab* const slab =
      recycled || backing().open_for_slab(extent) ? create_slab(extent, bin) : nullptr;
  if (slab == nullptr) {
    purge_pages(extent);
    addresses.give(extent);
    return nullptr;
  }
  all_.push_back(*slab);
  // From here on, a write through a pointer to one of the old objects meets a wipe again.
  if (recycled) prepare_slots(*slab, 0, slab->slot_count);
  if (!recycled) pages().spare.note_growth(bins_[bin].purged, size);
  return slab;
}

Slab* SlabPool::take(BinId bin) {
  Lists& lists = bins_[bin];
  Slab* slab = lists.resting.back();
  if (slab != nullptr) {
    wake(*slab);
  } else if (slab = lists.bound.front(); slab != nullptr) {
    if (!backing().open_for_slab(slab->extent)) return nullptr;
    lists.bound.remove(*slab);
    pages().spare.note_growth(lists.purged, slab->extent.size);
  } else {
    slab = build(bin);
  }
  if (slab != nullptr) pages().spare.slab_bytes_in_use += slab->extent.size;
  return slab;
}

void SlabPool::give(Slab& slab) {
  STICKY_ASSERT(slab.slots_out() == 0);
  pages().spare.slab_bytes_in_use -= slab.extent.size;
  if (slab.lost_count == 0) {
    bins_[slab.bin].resting.push_back(slab);
    return pages().spare.add(slab, slab.extent.size);
  }
  Addresses& addresses = addresses_for(slab.bin);
  os::count_mappings(-slab.holes);
  blank_slab(slab);
  addresses.give_torn(dissolve(slab));
}

// Neighbours go in one call.
void SlabPool::purge_due() {
  Extent run;
  Addresses* owner = nullptr;
  const auto end_run = [&] {
    if (!run) return;
    purge_pages(run);
    backing().close_slabs(run);
    if (!roots.settings.strict) owner->give(run);
    run = {};
  };
  for (Span* span = nullptr;
       (span = pages().spare.next_due()) != nullptr && span->kind == SpanKind::slab;) {
    auto& slab = static_cast<Slab&>(*span);
    const Extent extent = slab.extent;
    Addresses* const addresses = &addresses_for(slab.bin);
    if (addresses != owner || (extent.base != run.end() && extent.end() != run.base)) end_run();
    run = {run && run.base < extent.base ? run.base : extent.base, run.size + extent.size};
    owner = addresses;
    pages().spare.note_purged(bins_[slab.bin].purged, extent.size);
    wake(slab);
    blank_slab(slab);
    roots.settings.strict ? bins_[slab.bin].bound.push_back(slab) : void(dissolve(slab));
  }
  end_run();
}

void SlabPool::purge_between_objects(Slab& slab, bool unmap) {
  // A page's tags would go with it, and those of the slots near it must stay.
  if (backing().traits.memory_tags || slab.pins != 0) return;
  unmap = unmap && backing().traits.ground == Ground::joined;
  const auto is_out = [&](size_t index) {
    return !has_bit(slab.free_bits, index) && !has_bit(slab.blank_bits, index);
  };
  for (size_t end = 0; end < slab.slot_count; end++) {
    const size_t first = end;
    while (end < slab.slot_count && !is_out(end)) end++;
    const Extent unused =
        Extent::between(align_up(slab.slot(first), os::page_size()),
                        align_down(slab.slot(end) - roots.redzone, os::page_size()));
    if (!unused) continue;
    const size_t from = slab.index_of(unused.base);
    const size_t to = slab.index_of(unused.end() + roots.redzone - 1) + 1;
    const size_t free_before = slab.free_count;
    blank_slots(slab, from, to);
    if (unmap && os::mappings_left() > 0 && backing().unmap(unused)) {
      os::count_mappings(1);
      slab.holes++;
      lose_slots(slab, from, to);
    } else if (slab.free_count != free_before) {
      purge_pages(unused);
    }
  }
}

void SlabPool::purge_addresses(bool every_mapping) {
  for (size_t i = 0; i < pool_count(); i++) addresses_[i].purge(every_mapping);
}

void SlabPool::give_up_addresses() {
  for (BinId bin = 0; bin < lane_count() * kBinsPerLane; bin++) {
    bins_[bin].bound.for_each([&](Slab& slab) {
      bins_[bin].bound.remove(slab);
      addresses_for(bin).give(dissolve(slab));
    });
  }
}

const char* SlabPool::validate() const {
  const char* broken = nullptr;
  for (size_t i = 0; broken == nullptr && i < pool_count(); i++) broken = addresses_[i].validate();
  return broken;
}

}  // namespace sticky::heap
