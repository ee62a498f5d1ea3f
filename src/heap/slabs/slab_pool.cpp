#include "heap/slabs/slab_pool.h"

#include "heap/slabs/slab.h"
#include "heap/space/space.h"
#include "os/libc.h"
#include "os/process.h"
#include "tag/mte.h"

namespace sticky::heap {
namespace {

// Spare memory that may be held: this, a quarter of what is in use, and what a cycle needs.
constexpr size_t kSpareAllowance = 8 * kMiB;
constexpr size_t kLargestCycle = 32 * kMiB;
// What may be held while memory grows elsewhere.
constexpr size_t kSpareUnderPressure = 256 * kKiB;

// Afterwards the memory has tag 0. Nothing relies on its contents.
void release_pages(const Extent& extent) {
  add_relaxed(space().purged_bytes, extent.size);
  if (carried_by(tag::Carrier::alias)) {
    space().window.release_pages(extent);
  } else if (!carried_by(tag::Carrier::mte) && os::discard(extent.base, extent.size)) {
    return;
  } else if (os::remap(extent.base, extent.size, slab_protection())) {
    // After MADV_DONTNEED the kernel promises nothing about tags, and it refuses locked pages.
    os::avoid_huge_pages(extent.base, extent.size);
  } else if (carried_by(tag::Carrier::mte)) {
    tag::mte::store_tags(extent.base, extent.size);
  }
}

}  // namespace

bool SlabPool::start() {
  const size_t pools = 2 * roots.settings.domain_count;
  if (!space().metadata.place(bins_, lane_count() * kBinsPerLane) ||
      !space().metadata.place(addresses_, pools)) {
    return false;
  }
  for (size_t i = 0; i < pools; i++) {
    addresses_[i].configure({
        .protection = slab_protection(),
        .in_window = carried_by(tag::Carrier::alias),
        .for_slabs = true,
        // Huge pages would back the margins of tagged slabs.
        .huge_pages = i % 2 == 0 && os::huge_pages_allowed() && !carried_by(tag::Carrier::mte),
        .permanent = i / 2 != kOrdinaryDomain,
    });
  }
  return true;
}

AddressPool& SlabPool::addresses_for(BinId bin) {
  return addresses_[(2 * domain_of(bin)) + (is_sparse(kSlotSizes[class_of(bin)]) ? 1 : 0)];
}

void SlabPool::wake(Slab& slab) {
  bins_[slab.bin].resting.remove(slab);
  resting_.remove(slab);
  spare_ -= slab.extent.size;
}

Extent SlabPool::dissolve(Slab& slab) {
  const Extent extent = slab.extent;
  if (sweep_ == &slab) sweep_ = AllSpans<Slab>::after(slab);
  all_.remove(slab);
  delete_slab(slab);
  return extent;
}

// The pages of a dense slab that rests in another bin. Tagged ones have margins that need tag 0.
Extent SlabPool::recycle(size_t size, const AddressPool& addresses) {
  constexpr int kTries = 16;
  if (carried_by(tag::Carrier::mte) || roots.settings.strict) return {};
  Slab* slab = resting_.front();
  for (int i = 0; i < kTries && slab != nullptr; i++, slab = SpareSpans<Slab>::after(*slab)) {
    if (slab->extent.size != size || &addresses_for(slab->bin) != &addresses) continue;
    wake(*slab);
    blank_slab(*slab);
    return dissolve(*slab);
  }
  return {};
}

bool SlabPool::open_fresh(BinId bin, const Extent& extent) {
  Lists& lists = bins_[bin];
  if (lists.just_purged != 0 && os::coarse_milliseconds() > lists.spare_since_ms + kDecayMs)
    lists.just_purged = 0;
  const size_t taken_back = std::min(extent.size, lists.just_purged);
  lists.just_purged -= taken_back;
  cycle_bytes_ = std::min(cycle_bytes_ + taken_back, kLargestCycle);
  // Other growth is to come out of what is spare first.
  cycle_bytes_ -= std::min(cycle_bytes_, (extent.size - taken_back) / 2);
  space().note_growth(extent.size);
  if (!carried_by(tag::Carrier::alias)) return true;
  if (!space().window.reopen(extent, UINT16_MAX)) return false;
  space().window.prepare_pages(extent);
  return true;
}

Slab* SlabPool::build(BinId bin) {
  const size_t slot_size = kSlotSizes[class_of(bin)];
  const size_t size = geometry_of(slot_size, plan_of(domain_of(bin))).size;
  AddressPool& addresses = addresses_for(bin);
  Extent extent = is_sparse(slot_size) ? Extent{} : recycle(size, addresses);
  const bool recycled = static_cast<bool>(extent);
  if (!recycled) extent = addresses.take(size);
  if (!extent) return nullptr;
  Slab* const slab = recycled || open_fresh(bin, extent) ? create_slab(extent, bin) : nullptr;
  if (slab == nullptr) {
    release_pages(extent);
    addresses.give(extent);
    return nullptr;
  }
  all_.push_back(*slab);
  // From here on, a write through a pointer to one of the old objects meets a wipe again.
  if (recycled) prepare_slots(*slab, 0, slab->slot_count);
  return slab;
}

Slab* SlabPool::take(BinId bin) {
  Slab* slab = bins_[bin].resting.back();
  if (slab != nullptr) {
    wake(*slab);
  } else if (slab = bins_[bin].purged.front(); slab != nullptr) {
    if (!open_fresh(bin, slab->extent)) return nullptr;
    bins_[bin].purged.remove(*slab);
  } else {
    slab = build(bin);
  }
  if (slab != nullptr) active_ += slab->extent.size;
  return slab;
}

void SlabPool::give(Slab& slab) {
  active_ -= slab.extent.size;
  spare_ += slab.extent.size;
  slab.spare_since_ms = os::coarse_milliseconds();
  bins_[slab.bin].resting.push_back(slab);
  resting_.push_back(slab);
  // Purging a step at once lets neighbours go in one call.
  if (spare_ > kSpareAllowance + (active_ / 4) + cycle_bytes_ && !space().keeps_memory)
    purge(kPurgeStep);
}

size_t SlabPool::purge(size_t bytes, uint64_t older_than_ms) {
  size_t purged = 0;
  Extent run;
  AddressPool* owner = nullptr;
  const auto end_run = [&] {
    if (!run) return;
    release_pages(run);
    if (carried_by(tag::Carrier::alias)) space().window.retire_last_tags(run);
    if (!roots.settings.strict) owner->give(run);
    run = {};
  };
  for (Slab* slab = nullptr; purged < bytes && (slab = resting_.front()) != nullptr &&
                             slab->spare_since_ms < older_than_ms;) {
    const Extent extent = slab->extent;
    AddressPool* const addresses = &addresses_for(slab->bin);
    if (addresses != owner || (extent.base != run.end() && extent.end() != run.base)) end_run();
    run = {run && run.base < extent.base ? run.base : extent.base, run.size + extent.size};
    owner = addresses;
    purged += extent.size;
    bins_[slab->bin].just_purged += extent.size;
    bins_[slab->bin].spare_since_ms = slab->spare_since_ms;
    wake(*slab);
    blank_slab(*slab);
    roots.settings.strict ? bins_[slab->bin].purged.push_back(*slab) : void(dissolve(*slab));
  }
  end_run();
  return purged;
}

size_t SlabPool::shed(size_t bytes) {
  const size_t kept = kSpareUnderPressure + cycle_bytes_;
  if (spare_ <= kept) return bytes;
  return bytes - std::min(bytes, purge(std::min(bytes, spare_ - kept)));
}

bool SlabPool::decay(uint64_t now_ms) {
  const size_t purged = spare_ > kSpareUnderPressure ? purge(kPurgeStep, now_ms - kDecayMs) : 0;
  cycle_bytes_ -= std::min(cycle_bytes_, purged);
  return purged >= kPurgeStep;
}

void SlabPool::trim(bool exhausted) {
  purge(spare_);
  cycle_bytes_ = 0;
  for (BinId bin = 0; exhausted && bin < lane_count() * kBinsPerLane; bin++) {
    bins_[bin].purged.for_each([&](Slab& slab) {
      bins_[bin].purged.remove(slab);
      addresses_for(bin).give(dissolve(slab));
    });
  }
  for (size_t i = 0; i < 2 * roots.settings.domain_count; i++) addresses_[i].trim(exhausted);
}

void SlabPool::thin(Slab& slab) {
  // A page's tags would go with it, and those of the slots near it must stay.
  if (carried_by(tag::Carrier::mte)) return;
  const auto is_out = [&](size_t index) {
    return !has_bit(slab.free_bits, index) && !has_bit(slab.blank_bits, index);
  };
  for (size_t end = 0; end < slab.slot_count; end++) {
    const size_t first = end;
    while (end < slab.slot_count && !is_out(end)) end++;
    const Extent pages =
        Extent::between(align_up(slab.slot(first), os::page_size()),
                        align_down(slab.slot(end) - roots.redzone, os::page_size()));
    if (!pages) continue;
    const size_t free_before = slab.free_count;
    blank_slots(slab, slab.index_of(pages.base),
                slab.index_of(pages.end() + roots.redzone - 1) + 1);
    if (slab.free_count != free_before) release_pages(pages);
  }
}

Slab* SlabPool::next_in_sweep() {
  return sweep_ = sweep_ != nullptr ? AllSpans<Slab>::after(*sweep_) : all_.front();
}

const char* SlabPool::validate() const {
  const char* broken = nullptr;
  for (size_t i = 0; broken == nullptr && i < 2 * roots.settings.domain_count; i++)
    broken = addresses_[i].validate();
  size_t bytes = 0;
  resting_.for_each([&](const Slab& slab) {
    bytes += slab.extent.size;
    if (slab.slots_out() != 0) broken = "a resting slab is not empty";
  });
  return bytes == spare_ ? broken : "resting slabs do not add up";
}

}  // namespace sticky::heap
