#include "heap/fenced/pool.h"

#include <utility>

#include "heap/fenced/fence.h"
#include "heap/space/space.h"
#include "heap/space/span_map.h"
#include "os/libc.h"
#include "os/process.h"
#include "os/random.h"

namespace sticky::heap {
namespace {

constexpr size_t kLargestKept = 32 * kMiB;
constexpr size_t kMostKept = 40 * kMiB;
// What may be kept while memory grows elsewhere.
constexpr size_t kKeptUnderPressure = 512 * kKiB;

// Samples are taken in every process, so they are sparing with mappings.
constexpr size_t kMostSamples = 4096;
constexpr size_t kMostSamplesByMapping = 1024;

// The next to leave a quarantine is drawn from so many of its oldest.
constexpr size_t kOldest = 32;
// However large they are, so many keep at least their first unit.
constexpr size_t kFewestWaiting = 4;

struct Limits {
  size_t length;
  size_t bytes;
};

Limits quarantine_for(Use use) {
  const Isolation& isolation = roots.settings.isolation;
  const size_t most = space().limited ? 32 * kMiB : SIZE_MAX;
  if (use == Use::tolerated) return {4096, std::min(kGiB, most)};
  if (use == Use::isolated)
    return {isolation.quarantine_length, std::min(isolation.quarantine_bytes, most)};
  const size_t length = (roots.settings.strict ? 128 : 32) + kOldest;
  const size_t bytes = roots.settings.strict             ? 32 * kGiB
                       : carried_by(tag::Carrier::alias) ? 4 * kGiB
                                                         : 512 * kMiB;
  return {length, std::min(bytes, most)};
}

}  // namespace

void FencedPool::start() {
  for (const bool isolated : {false, true}) {
    for (const Fence fence : {Fence::mapping, Fence::markers, Fence::view}) {
      addresses_[isolated][static_cast<size_t>(fence)].configure({
          .protection =
              fence == Fence::mapping ? os::Protection::none : protection_for(Use::large, fence),
          .in_window = fence == Fence::view,
          .permanent = isolated,
      });
    }
  }
  space().lend_pages = [](const Extent& extent, os::Protection protection) {
    const size_t lent = carried_by(tag::Carrier::redzone) ? fenced_pool().lend(extent) : 0;
    if (!os::protect(extent.base, extent.size, protection)) return false;
    os::set_bytes(pointer_to(extent.base), 0, lent);
    return true;
  };
}

AddressPool& FencedPool::addresses_for(Use use, Domain domain, Fence fence) {
  const bool isolated = domain != kOrdinaryDomain && use != Use::sample;
  return addresses_[isolated][static_cast<size_t>(fence)];
}

// A buffer that is filled again and again needs a mapping to pass its pages on, so a few are had
// even past the budget. Without any guard page a large object still has its guard bytes.
bool FencedPool::choose_fence(Use use, bool filled, Fence& fence) {
  constexpr long kReserve = 256;
  const size_t live = group_of(use).live;
  if (use != Use::large &&
      live >= (use == Use::sample ? kMostSamples : roots.settings.isolation.most_objects))
    return false;
  const bool has_mappings =
      os::mappings_left() + (filled ? kReserve : 0) >= os::kMappingsOfAGuard &&
      (use != Use::sample || live < kMostSamplesByMapping);
  fence = has_mappings ? Fence::mapping : Fence::markers;
  if (use == Use::large && carried_by(tag::Carrier::alias)) fence = Fence::view;
  return has_mappings || use == Use::large || os::has_guard_markers();
}

Fenced* FencedPool::take_fresh(const Request& request, Fence fence, size_t bytes, size_t room,
                               bool huge) {
  const size_t gap = gap_for(request.use);
  const size_t alignment =
      std::max({os::page_size(), request.alignment, huge ? os::kHugePageSize : 0});
  const size_t around = (2 * gap) + alignment - os::page_size();
  AddressPool& addresses = addresses_for(request.use, request.domain, fence);
  // Room to grow is only address space, but it may not be there.
  Extent extent;
  while (!(extent =
               addresses.take(align_up(bytes + room + around, kUnit), 4 * align_up(room, kUnit))) &&
         room != 0)
    room = room > bytes / 8 ? bytes / 8 : 0;
  if (!extent) return nullptr;
  Fenced& object = *space().metadata.new_span<Fenced>(SpanKind::fenced, extent);
  object.live_pointer = kNoLivePointer;
  object.first = object.open.base = align_up(extent.base + gap, alignment);
  object.domain = request.domain;
  object.use = request.use;
  object.fence = fence;
  set_map(extent.base, extent.size, &object);
  all_.push_back(object);
  return &object;
}

// Shared pages cannot move, but another tag is as good as another address. The newest few wait all
// the same.
Fenced* FencedPool::take_old_view(const Request& request, size_t bytes) {
  Fenced* best = nullptr;
  size_t newer = group_of(Use::large).waiting;
  group_of(Use::large).quarantine.for_each([&](Fenced& object) {
    const size_t kept = object.kept.size;
    if (--newer >= 2 && object.domain == request.domain && kept != 0 && kept <= 2 * bytes &&
        object.open.base % request.alignment == 0 && object.extent.size <= 4 * bytes &&
        object.open.base + bytes + os::page_size() <= object.extent.end() &&
        (best == nullptr || kept > best->kept.size)) {
      best = &object;
    }
  });
  if (best != nullptr) leave_quarantine(*best);
  return best;
}

// One that is about to leave the quarantine anyway.
Fenced* FencedPool::take_hollow(const Request& request, size_t bytes) {
  Group& group = group_of(Use::large);
  if (group.waiting < quarantine_for(Use::large).length || request.alignment > os::page_size())
    return nullptr;
  const size_t skipped = os::random() % kOldest;
  Fenced* object = group.quarantine.front();
  for (size_t place = 0; place < kOldest; place++, object = SpanList<Fenced>::after(*object)) {
    if (place < skipped || !object->hollow || object->open.size != bytes ||
        object->domain != request.domain) {
      continue;
    }
    leave_quarantine(*object);
    object->mappings = os::kMappingsOfAGuard;
    os::count_mappings(object->mappings);
    return object;
  }
  return nullptr;
}

// The smallest that has enough, or else the largest.
Fenced* FencedPool::find_donor(size_t bytes, bool largest) const {
  const size_t wanted = largest ? SIZE_MAX : bytes;
  Fenced* best = nullptr;
  keepers_.for_each([&](Fenced& object) {
    if (!object.waiting || object.fence != Fence::mapping || object.moves >= kMostMoves ||
        object.spoilt)
      return;
    const size_t size = object.kept.size;
    if (best == nullptr || (best->kept.size < wanted ? size > best->kept.size
                                                     : size >= wanted && size <= best->kept.size))
      best = &object;
  });
  return best != nullptr && (best->kept.size >= bytes / 4 || space().keeps_memory) ? best : nullptr;
}

size_t FencedPool::inherit(Fenced& donor, uintptr_t to, size_t most) {
  const Extent pages{donor.kept.base, std::min(donor.kept.size, most)};
  const size_t span_bytes = donor.extent.size;
  if (!move_pages(donor, pages, to)) {
    drop_pages(donor, SIZE_MAX);
    return 0;
  }
  keep(donor, donor.extent ? Extent::between(pages.end(), donor.kept.end()) : Extent{});
  group_of(donor.use).waiting_bytes -= span_bytes - donor.extent.size;
  return pages.size;
}

size_t FencedPool::lend(const Extent& to) {
  Fenced* const donor = find_donor(to.size, false);
  return donor != nullptr ? inherit(*donor, to.base, to.size) : 0;
}

Fenced* FencedPool::take(const Request& request, size_t bytes, bool may_inherit, size_t& dirty) {
  uint8_t& expected = filled_[std::bit_width(bytes)];
  const bool filled = request.use == Use::large && !request.growing && expected != 0;
  Fence fence{};
  if (!choose_fence(request.use, filled, fence)) return nullptr;
  expected -= filled ? 1 : 0;
  const bool huge =
      filled && fence == Fence::mapping && bytes >= os::kHugePageSize && os::huge_pages_allowed();
  may_inherit = may_inherit && (request.use == Use::large || space().keeps_memory);
  const bool growing = request.growing && request.use == Use::large;
  if (request.use == Use::large && fence == Fence::mapping && may_inherit && !filled && !growing) {
    dirty = hollow_head();
    if (Fenced* const hollow = take_hollow(request, bytes)) return hollow;
  }

  // An object that realloc is growing takes all the pages that it can get, for later.
  Fenced* const donor =
      may_inherit && fence == Fence::mapping ? find_donor(bytes, growing) : nullptr;
  size_t room = !growing ? 0 : space().limited ? bytes / 8 : bytes;
  if (growing && donor != nullptr) room = std::max(room, donor->kept.size);
  Fenced* object = may_inherit && fence == Fence::view ? take_old_view(request, bytes) : nullptr;
  dirty = object != nullptr ? keep(*object, {}).size : 0;
  if (object == nullptr) object = take_fresh(request, fence, bytes, room, huge);
  if (object == nullptr) return nullptr;
  object->open.size = bytes;
  const size_t capacity = object->extent.end() - gap_for(request.use) - object->open.base;
  if (donor != nullptr) {
    object->worn = true;
    object->doubts = donor->doubts;
    dirty = inherit(*donor, object->open.base, growing ? capacity : bytes);
    object->moves = std::max(donor->moves + (dirty < bytes ? 1 : 0), 1);
  }
  // The advice moves with the pages.
  object->huge = huge;
  if (huge) os::prefer_huge_pages(object->open.base, bytes);
  if (!huge && donor != nullptr && donor->huge) os::avoid_huge_pages(object->open.base, dirty);
  object->mappings = fence == Fence::mapping ? os::kMappingsOfAGuard + object->moves : 0;
  os::count_mappings(object->mappings);
  keep(*object, Extent::between(object->open.end(), object->open.base + dirty));
  dirty = std::min(dirty, bytes);
  // Views are reused only after a few frees, and making up for these would take their pages away.
  if (!filled || fence != Fence::view) space().note_growth(bytes - dirty);
  return object;
}

bool FencedPool::stretch(Fenced& object, uintptr_t end) {
  const Extent before = object.extent;
  const size_t more = align_up(end, kUnit) - before.end();
  if (!os::could_map(more) ||
      !addresses_for(object.use, object.domain, object.fence).extend(object.extent, more))
    return false;
  set_map(before.end(), more, &object);
  return true;
}

void FencedPool::account(const Fenced& object, int sign) {
  Group& group = group_of(object.use);
  group.live += sign;
  add_relaxed(group.live_bytes, sign * object.size);
  group.page_bytes += object.use == Use::large ? 0 : sign * object.open.size;
}

bool FencedPool::may_keep(const Fenced& object, size_t bytes) {
  if (object.fence == Fence::markers || (object.fence == Fence::view && roots.settings.strict) ||
      object.domain != kOrdinaryDomain || (object.own_tag != 0 && object.fence != Fence::view)) {
    return false;
  }
  return load_relaxed(space().keeps_memory) ||
         (object.use == Use::large && object.private_pages && bytes <= kLargestKept);
}

Extent FencedPool::keep(Fenced& object, const Extent& pages) {
  if (object.kept && !pages) keepers_.remove(object);
  if (!object.kept && pages) {
    keepers_.push_back(object);
    object.spare_since_ms = os::coarse_milliseconds();
  }
  kept_bytes_ += pages.size - object.kept.size;
  return std::exchange(object.kept, pages);
}

void FencedPool::note_use(size_t bytes, bool filled) {
  uint8_t& expected = filled_[std::bit_width(bytes)];
  expected = filled ? std::min(expected + 2, 8) : 0;
}

size_t FencedPool::drop_pages(Fenced& object, size_t bytes) {
  bytes = align_up(std::min(bytes, object.kept.size), os::page_size());
  if (bytes == 0) return 0;
  release_closed_pages(object, {object.kept.end() - bytes, bytes});
  keep(object, {object.kept.base, object.kept.size - bytes});
  add_relaxed(space().purged_bytes, bytes);
  return bytes;
}

void FencedPool::release_mappings(Fenced& object) {
  os::count_mappings(-long{std::exchange(object.mappings, 0)});
}

void FencedPool::leave_quarantine(Fenced& object) {
  Group& group = group_of(object.use);
  group.quarantine.remove(object);
  group.waiting--;
  group.waiting_bytes -= object.extent.size;
  object.waiting = false;
}

void FencedPool::cancel(Fenced& object) {
  if (object.waiting) leave_quarantine(object);
  if (object.use == Use::tolerated) close_pages(object, object.open, 0);
  drop_pages(object, SIZE_MAX);
  release_mappings(object);
  const bool reusable = clear_fence(object);
  AddressPool& addresses = addresses_for(object.use, object.domain, object.fence);
  const Extent extent = object.extent;
  all_.remove(object);
  if (!reusable) set_map(extent.base, extent.size, vacant_span());
  space().metadata.delete_span(object);
  if (reusable) addresses.give(extent);
}

// The start of a span is enough to explain a second free, and keeps its address from coming back.
void FencedPool::shorten(Fenced& object) {
  const uintptr_t end = align_up(object.first + 1, kUnit);
  const Extent rest = Extent::between(end, object.extent.end());
  if (!rest || object.fence == Fence::view || object.use == Use::tolerated || space().keeps_memory)
    return;
  drop_pages(object, SIZE_MAX);
  if (!clear_fence(object)) return;
  group_of(object.use).waiting_bytes -= rest.size;
  object.extent.size -= rest.size;
  addresses_for(object.use, object.domain, object.fence).give(rest);
}

void FencedPool::give(Fenced& object) {
  Group& group = group_of(object.use);
  // Closed pages merge with the guards around them.
  if (object.use != Use::tolerated) release_mappings(object);
  object.waiting = true;
  group.quarantine.push_back(object);
  group.waiting++;
  group.waiting_bytes += object.extent.size;
  const Limits limits = quarantine_for(object.use);
  if (object.extent.size > limits.bytes) shorten(object);
  const size_t fewest = roots.settings.strict && !space().limited && object.use == Use::large
                            ? limits.length
                            : kFewestWaiting;
  while (group.waiting > (group.waiting_bytes > limits.bytes ? fewest : limits.length)) {
    Fenced* oldest = group.quarantine.front();
    for (size_t skipped = os::random() % std::min(kOldest, group.waiting / 2);
         oldest != nullptr && (skipped != 0 || (oldest->kept && space().keeps_memory));
         skipped -= skipped != 0 ? 1 : 0) {
      oldest = SpanList<Fenced>::after(*oldest);
    }
    if (oldest == nullptr || oldest == &object) break;
    cancel(*oldest);
  }
  for (Fenced* each = group.quarantine.front();
       each != nullptr && group.waiting_bytes > limits.bytes;
       each = SpanList<Fenced>::after(*each)) {
    shorten(*each);
  }
  while (kept_bytes_ > kMostKept && !space().keeps_memory)
    drop_pages(*keepers_.front(), kept_bytes_ - kMostKept);
}

size_t FencedPool::shed(size_t bytes) {
  while (bytes != 0 && kept_bytes_ > kKeptUnderPressure)
    bytes -= std::min(
        bytes, drop_pages(*keepers_.front(), std::min(bytes, kept_bytes_ - kKeptUnderPressure)));
  return bytes;
}

bool FencedPool::decay(uint64_t now_ms) {
  Fenced* const oldest = keepers_.front();
  return oldest != nullptr && now_ms >= oldest->spare_since_ms + kDecayMs &&
         drop_pages(*oldest, kPurgeStep) != 0;
}

void FencedPool::trim(bool exhausted) {
  keepers_.for_each([&](Fenced& object) { drop_pages(object, SIZE_MAX); });
  // The addresses of isolated objects are of no use to anything else.
  for (const Use use : {Use::large, Use::sample}) {
    if (exhausted || !roots.settings.strict)
      group_of(use).quarantine.for_each([&](Fenced& object) { cancel(object); });
  }
  for (AddressPool& pool : addresses_[0]) pool.trim(exhausted);
}

void FencedPool::add_statistics(Statistics& total) const {
  total.large_objects = groups_[0].live;
  total.large_bytes = load_relaxed(groups_[0].live_bytes);
  total.active_bytes += total.large_bytes;
  total.spare_bytes += kept_bytes_;
  for (const Group& group : groups_) {
    total.objects += group.live;
    total.allocated_bytes += &group == groups_ ? total.large_bytes : group.live_bytes;
    total.active_bytes += group.page_bytes;
  }
}

bool FencedPool::is_scarce() const {
  return groups_[static_cast<size_t>(Use::isolated)].live >
             roots.settings.isolation.most_objects / 4 * 3 ||
         (os::mappings_left() < os::mapping_budget() / 4 && !os::has_guard_markers());
}

const char* FencedPool::validate() const {
  const char* broken = nullptr;
  for (const auto& row : addresses_) {
    for (const AddressPool& pool : row) broken = broken != nullptr ? broken : pool.validate();
  }
  size_t left = kept_bytes_;
  for (const Group& group : groups_) left += group.waiting + group.waiting_bytes;
  keepers_.for_each([&](const Fenced& object) { left -= object.kept.size; });
  all_.for_each([&](const Fenced& object) {
    if (!object.waiting) return;
    left -= 1 + object.extent.size;
    if (object.live) broken = "a live fenced object is in quarantine";
    if (object.extent &&
        (span_at(object.extent.base) != &object || span_at(object.extent.end() - kUnit) != &object))
      broken = "a fenced object is not in the map";
  });
  return left == 0 ? broken : "freed fenced objects do not add up";
}

}  // namespace sticky::heap
