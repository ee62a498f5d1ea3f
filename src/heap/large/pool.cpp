#include "heap/large/pool.h"

#include <utility>

#include "heap/large/fenced.h"
#include "heap/map/span_map.h"
#include "heap/pages/pages.h"
#include "heap/pages/plot.h"
#include "os/random.h"

namespace sticky::heap {
namespace {

// The next to leave a quarantine is drawn from so many of its oldest.
constexpr size_t kOldest = 32;

struct Limits {
  size_t length;
  size_t bytes;
  size_t fewest = 4;  // so many wait however large they are
};

Limits quarantine_for(Use use, bool has_pages) {
  if (has_pages) return {512, 64 * kMiB};
  const Isolation& isolation = roots.settings.isolation;
  if (use == Use::tolerated) return {4096, kGiB};
  if (use != Use::large) return {isolation.quarantine_length, isolation.quarantine_bytes};
  return {512 + kOldest, 4 * kGiB, roots.settings.strict ? size_t{128} : 4};
}

// Samples and large objects of a program that keeps its memory are carved from its reserve.
bool is_from_reserve(Use use) {
  return keeps_memory() && (use == Use::large || use == Use::sample);
}

bool is_isolated(Use use, Domain domain) { return domain != kOrdinaryDomain && use != Use::sample; }

// Whether a plot keeps its size class after its quarantine.
bool stays_bound(Use use, Domain domain, Ground ground) {
  return ground == Ground::apart ||
         (!is_from_reserve(use) &&
          (roots.settings.strict || use != Use::large || domain != kOrdinaryDomain));
}

// A closed plot in the commons counts against an address limit, and one that stands apart does not.
// So a plot that a passing refusal sent to the commons leaves them once it is closed.
void set_apart(Fenced& object) {
  const bool packed = object.use != Use::large && roots.settings.isolation.packed;
  if (object.ground != Ground::joined || object.open || packed || keeps_memory() ||
      !may_stand_apart() || !commons(object.ground).disown(object.extent)) {
    return;
  }
  os::forget_guard(object.fence);
  object.fence = os::Guard::none;
  object.ground = Ground::apart;
  object.alteration = Alteration::none;
}

size_t class_step(size_t size) { return std::max(kUnit, std::bit_floor(size) / 4); }

}  // namespace

SpanList<Fenced>& FencedPool::bound_to(Use use, Domain domain, Ground ground, size_t size) {
  const size_t step = class_step(size);
  const size_t index = (4 * std::countr_zero(step / kUnit)) + (size / step);
  return bound_[static_cast<size_t>(ground)][is_isolated(use, domain) ? 1 : 0][index];
}

Fenced* FencedPool::take_from(Ground ground, const Request& request, size_t bytes, size_t room) {
  const size_t page = os::page_size();
  const size_t gap =
      std::max(page, request.use == Use::isolated ? roots.settings.isolation.gap : 0);
  const size_t alignment = std::max(page, request.alignment);
  const size_t front = align_up(gap, std::min(alignment, kUnit));
  size_t size =
      align_up(front + (alignment - std::min(alignment, kUnit)) + bytes + room + gap, kUnit);
  const bool bound = stays_bound(request.use, request.domain, ground);
  if (bound) size = align_up(size, class_step(size));
  const os::Protection protection = request.use == Use::large && ground == Ground::apart
                                        ? os::Protection::read_write
                                        : backing_of(ground).traits.protection;
  const auto open_in = [&](uintptr_t base) {
    return Extent{align_up(base + gap, alignment), bytes};
  };

  SpanList<Fenced>& list =
      bound_to(request.use, request.domain, ground, align_up(size, class_step(size)));
  Fenced* object = bound ? list.front() : nullptr;
  os::Outcome outcome = os::Outcome::occupied;
  if (object != nullptr) {
    list.remove(*object);
    object->protection = protection;
    outcome = reopen_plot(*object, open_in(object->extent.base), request);
    if (outcome == os::Outcome::occupied) dissolve(*object);
  }
  if (outcome == os::Outcome::occupied) {
    Extent fresh;
    Extent extent{0, size};
    if (ground != Ground::apart) {
      extent = commons(ground).take(size, false, &fresh);
    } else if (pages().metadata.reserve_spans(1)) {
      const size_t skipped = os::random() % std::min<size_t>(16, size / kUnit) * kUnit;
      (void)claim({size, alignment, skipped, open_in(0), protection, true}, extent.base);
    }
    if (extent.base == 0) return nullptr;
    object = pages().metadata.new_span<Fenced>(SpanKind::fenced, extent);
    object->live_pointer = kNoLivePointer;
    object->first = extent.base;
    object->ground = ground;
    object->protection = protection;
    all_.push_back(*object);
    outcome = start_plot(*object, open_in(extent.base), fresh, request) ? os::Outcome::done
                                                                        : os::Outcome::refused;
    set_map(extent.base, extent.size, object);
  }
  object->use = request.use;
  object->domain = request.domain;
  if (outcome == os::Outcome::done) return object;
  close_plot(*object);
  retire(*object);
  return nullptr;
}

// Each refusal has one next step: from a mapping to the commons, and there from room to none.
Fenced* FencedPool::take(const Request& request, size_t bytes, size_t room) {
  const Isolation& isolation = roots.settings.isolation;
  const bool large = request.use == Use::large;
  if (!large && load_relaxed(group_of(request.use).live) >= isolation.most_objects) return nullptr;
  const Ground common = large ? backing().traits.ground : Ground::joined;
  const bool packed = !large && isolation.packed && os::has_guard_markers();
  Fenced* object = nullptr;
  if (common == Ground::joined && !packed && !is_from_reserve(request.use) && may_stand_apart())
    object = take_from(Ground::apart, request, bytes, room);
  if (object == nullptr && room != 0)
    object = take_from(common, request, bytes, request.growing ? bytes / 2 : 0);
  if (object == nullptr) object = take_from(common, request, bytes, 0);
  if (object != nullptr && large) pages().spare.note_growth(busy.purged, bytes);
  return object;
}

void FencedPool::dissolve(Fenced& object) {
  const bool reusable = clear_plot(object);
  const Extent extent = object.extent;
  const Ground ground = object.ground;
  if (cursor == &object) cursor = AllSpans<Fenced>::after(object);
  all_.remove(object);
  set_map(extent.base, extent.size, ground == Ground::apart ? nullptr : vacant_span());
  pages().metadata.delete_span(object);
  if (reusable && ground != Ground::apart) commons(ground).give(extent);
}

void FencedPool::retire(Fenced& object) {
  STICKY_ASSERT(object.life == Life::vacant);
  const bool has_class = object.extent.size % class_step(object.extent.size) == 0;
  if (!has_class || !stays_bound(object.use, object.domain, object.ground)) return dissolve(object);
  if (object.fence == os::Guard::mapping) (void)clear_plot(object);
  bound_to(object.use, object.domain, object.ground, object.extent.size).push_back(object);
}

void FencedPool::leave_quarantine(Fenced& object) {
  Group& group = group_of(object.use);
  step(object, Life::waiting, object.unswept != 0 ? Life::held : Life::vacant);
  group.quarantine.remove(object);
  group.waiting--;
  group.waiting_bytes -= object.extent.size;
  if (object.use == Use::tolerated) close_plot(object);
  if (object.unswept == 0) retire(object);
}

void FencedPool::await_sweep(Fenced& object, size_t bytes) {
  if (roots.settings.sweep) pages().count_waiting(object.unswept = bytes);
}

void FencedPool::note_swept(Fenced& object) {
  add_relaxed(pages().waiting_bytes, -std::exchange(object.unswept, 0));
  if (object.life == Life::resting) busy.offer(object);
  if (object.life != Life::held) return;
  step(object, Life::held, Life::vacant);
  retire(object);
}

// A closed plot has no pages, and costs only its part of the map and of the page tables.
void FencedPool::give(Fenced& object, bool was_resting) {
  Group& group = group_of(object.use);
  const bool has_pages = is_from_reserve(object.use) && object.ground != Ground::apart;
  if (!was_resting) await_sweep(object, object.extent.size / (has_pages ? 1 : 64));
  step(object, Life::dying, Life::waiting);
  group.quarantine.push_back(object);
  set_apart(object);
  group.waiting++;
  group.waiting_bytes += object.extent.size;
  // What waits with its pages drains the program's reserve, so only samples do, and on request.
  if (has_pages && (object.use == Use::large || !roots.settings.isolation.samples_were_asked_for))
    return leave_quarantine(object);
  const Limits limits = quarantine_for(object.use, has_pages);
  while (group.waiting > (group.waiting_bytes > limits.bytes ? limits.fewest : limits.length)) {
    Fenced* leaving = group.quarantine.front();
    for (size_t skipped = os::random() % std::min(kOldest, group.waiting - limits.fewest);
         skipped != 0; skipped--) {
      leaving = SpanList<Fenced>::after(*leaving);
    }
    leave_quarantine(*leaving);
  }
}

void FencedPool::give_up_addresses() {
  for (Group& group : groups_) {
    group.quarantine.for_each([&](Fenced& object) {
      if (object.ground != Ground::apart || object.open) leave_quarantine(object);
    });
  }
  for (const Ground ground : {Ground::joined, Ground::window}) {
    for (SpanList<Fenced>& list : bound_[static_cast<size_t>(ground)][0]) {
      list.for_each([&](Fenced& object) {
        list.remove(object);
        dissolve(object);
      });
    }
  }
}

void FencedPool::count(const Fenced& object, long objects, size_t bytes) {
  add_relaxed(group_of(object.use).live, objects);
  add_relaxed(group_of(object.use).live_bytes, bytes);
  add_relaxed(pages().spare.fenced_bytes_in_use, bytes);
}

void FencedPool::add_statistics(Statistics& total) const {
  for (const Group& group : groups_) {
    const size_t objects = load_relaxed(group.live);
    const size_t bytes = load_relaxed(group.live_bytes);
    if (&group == groups_) {
      total.large_objects = objects;
      total.large_bytes = bytes;
    }
    total.objects += objects;
    total.allocated_bytes += bytes;
    total.active_bytes += bytes + (&group == groups_ ? 0 : objects * os::page_size());
  }
}

bool FencedPool::is_scarce() const {
  return load_relaxed(groups_[static_cast<size_t>(Use::isolated)].live) >
             roots.settings.isolation.most_objects / 4 * 3 ||
         (os::mappings_left() < os::mapping_budget() / 4 && !os::has_guard_markers());
}

const char* FencedPool::validate() const {
  const char* broken = nullptr;
  size_t left = 0;
  for (const Group& group : groups_) left += group.waiting + group.waiting_bytes;
  all_.for_each([&](const Fenced& object) {
    const Life life = load_acquire(object.life);
    if (life == Life::waiting) left -= 1 + object.extent.size;
    if (span_at(object.extent.base) != &object || span_at(object.extent.end() - kUnit) != &object)
      broken = "a fenced object is not in the map";
    // Its owner may be freeing it meanwhile, and then it has no open pages.
    const Extent open = {load_relaxed(object.open.base), load_relaxed(object.open.size)};
    if ((life == Life::live || life == Life::resting) && open.base != 0 &&
        (open.base <= object.extent.base || open.end() >= object.extent.end()))
      broken = "a fenced object has no place for its guard pages";
  });
  return left == 0 ? broken : "freed fenced objects do not add up";
}

}  // namespace sticky::heap
