#include "heap/heap.h"

#include "heap/large/fenced.h"
#include "heap/large/pool.h"
#include "heap/map/span_map.h"
#include "heap/pages/plot.h"
#include "heap/slabs/damage.h"
#include "heap/slabs/slab.h"
#include "heap/threads/core.h"
#include "heap/threads/reclaim.h"
#include "os/libc.h"
#include "os/process.h"

namespace sticky::heap {

STICKY_SEALED os::Sealed<HeapRoots> roots{};
STICKY_SEALED os::Sealed<Core> core{};

namespace {

// Tags in memory keep neighbours apart, unless a domain's plan lets them share one.
size_t redzone_for(Domain domain) {
  const bool tagged = backing().traits.memory_tags;
  if (roots.settings.for_bounds || (tagged && plan_of(domain).neighbours == 0)) return 16;
  return tagged ? 0 : 8;
}

Core fastest_core() {
#if defined(__x86_64__)
  if (tag::roots.has_wide_vectors) return avx2_core();
#endif
  return baseline_core();
}

// kClassCount if the request needs pages of its own.
size_t class_for(const Request& request) {
  // A program that asks for many whole pages may do to them what it does to a mapping. It may
  // discard even one, and tags in memory would go with it.
  constexpr size_t kLeastMapped = 128 * kKiB;
  const size_t redzone = std::max(roots.redzone, redzone_for(request.domain));
  const bool whole_pages = request.alignment >= os::page_size();
  if (request.use != Use::large || request.size > kLargestSlot - redzone ||
      request.alignment > kLargestSlotAlignment ||
      (whole_pages && (request.size >= kLeastMapped || backing().traits.memory_tags)) ||
      (request.in_steps && request.size >= kLeastBusyGrowth && has_busy_block(request))) {
    return kClassCount;
  }
  size_t size_class =
      heap::class_for(with_room(std::max<size_t>(request.size + redzone, 1), request.in_steps));
  while ((kSlotSizes[size_class] & (request.alignment - 1)) != 0) size_class++;
  return kSlotSizes[size_class] - request.size < kSlackLimit ? size_class : kClassCount;
}

size_t index_in(const Slab& slab, uintptr_t pointer) {
  return slab.index_of(tag::untagged(pointer));
}

void* try_allocate(const Request& request) {
  const size_t size_class = class_for(request);
  if (size_class == kClassCount) {
    void* const object = allocate_fenced(request);
    if (object != nullptr) catch_up();
    return object;
  }
  void* const object = core.take(
      *UsedCache(), bin_of(lane_for(request.domain, request.caller), size_class), request.size);
  if (object != nullptr && roots.settings.keep_history) {
    const auto& slab = static_cast<Slab&>(*span_at(address_of(object)));
    slab.histories[index_in(slab, address_of(object))] = {request.stack, 0, request.origin,
                                                          request.exempt};
  }
  return object;
}

// Under a limit, what the heap holds in reserve may be the `bytes` that are missing.
template <typename Attempt>
void* with_sacrifices(size_t bytes, Attempt attempt) {
  void* object = attempt();
  for (const Sacrifice sacrifice :
       {Sacrifice::spare_memory, Sacrifice::protections, Sacrifice::sweep}) {
    if (object == nullptr && make_room(bytes, sacrifice)) object = attempt();
  }
  return object;
}

// Takes a step on a live slot until its checks pass. In between, the failure is explained, which
// ends the process or repairs the damage. False if another thread has freed the object.
template <typename Step>
bool insist_on(Slab& slab, const Object& object, const char* call, Step step) {
  while (!step()) {
    const Object now = describe(slab, index_in(slab, object.start));
    if (now.freed || now.start != object.start || now.size != object.size) {
      report_racing_free(object, call);
      return false;
    }
    report_damaged_guards(slab, index_in(slab, object.start), call);
  }
  return true;
}

// Calls one of the two for an object of the heap's own.
template <typename OnSlab, typename OnFenced>
auto dispatch(const Object& object, OnSlab on_slab, OnFenced on_fenced) {
  Span& span = *span_at(object.start);
  return span.kind == SpanKind::fenced ? on_fenced(static_cast<Fenced&>(span))
                                       : on_slab(static_cast<Slab&>(span));
}

void pin_by(const Object& object, int count) {
  Span& span = *span_at(object.start);
  note_alteration(object.start, 1, false);
  const os::Locked locked(pages().lock);
  if (span.kind == SpanKind::slab) add_pins(static_cast<Slab&>(span), count);
}

}  // namespace

bool start(const Settings& settings) {
  struct State {
    Pages pages;
    Slabs slabs;
    FencedPool fenced;
    Registry registry;
  };
  static constexpr char kNotKnown = 0;
  os::find_page_calls();
  Metadata first;
  State* state = nullptr;
  if (!first.place(state)) return false;
  state->pages.metadata = first;
  state->pages.cursor = os::random_place();
  static_cast<HeapRoots&>(roots) = {
      .pages = &state->pages,
      .slabs = &state->slabs,
      .fenced = &state->fenced,
      .registry = &state->registry,
      .settings = settings,
      .partitions = size_t{1} << (settings.strict ? kPartitionBits : 0),
      .partition_keys = {settings.strict ? os::random() : 0, settings.strict ? os::random() : 0},
      .single_threaded =
          settings.single_threaded != nullptr ? settings.single_threaded : &kNotKnown,
  };
  choose_backings();
  roots.retires_slots = settings.strict || settings.sweep;
  roots.redzone = redzone_for(kOrdinaryDomain);
  for (const Ground ground : {Ground::joined, backing().traits.ground})
    commons(ground).configure(Addresses::Purpose::commons, ground);
  if (!backing().start() || !start_arenas() || !start_registry() || !start_sweep()) return false;
  static_cast<Core&>(core) = fastest_core();
  return true;
}

const tag::Plan& plan_of(Domain domain) { return roots.settings.plans[domain]; }

void* allocate(const Request& request) {
  return request.use != Use::large ? try_allocate(request)
                                   : with_sacrifices(std::max(request.size, request.alignment),
                                                     [&] { return try_allocate(request); });
}

void release(const Object& object, report::StackId stack) {
  dispatch(
      object,
      [&](Slab& slab) {
        if (slab.histories != nullptr)
          slab.histories[index_in(slab, object.start)].freed_at = stack;
        insist_on(slab, object, "free",
                  [&] { return core.give_back(*UsedCache(true), slab, object.start); });
      },
      [&](Fenced& fenced) {
        release_fenced(fenced, object, stack);
        tick();
      });
  catch_up();
}

bool resize(const Object& object, const Request& request) {
  const size_t size = request.size;
  const bool resized = dispatch(
      object,
      [&](Slab& slab) {
        return may_stay(slab.slot_size, object.size, size) &&
               insist_on(slab, object, "realloc",
                         [&] { return core.resize(slab, object.start, size); });
      },
      [&](Fenced& fenced) { return resize_fenced(fenced, object, request); });
  catch_up();
  return resized;
}

void* regrow(const Object& object, const Request& request, bool no_room) {
  Span& span = *span_at(object.start);
  if (span.kind != SpanKind::fenced || !request.growing) return nullptr;
  const auto attempt = [&] {
    return no_room && resize(object, request)
               ? pointer_to(object.start)
               : regrow_fenced(static_cast<Fenced&>(span), object, request);
  };
  return no_room ? with_sacrifices(request.size - object.size, attempt) : attempt();
}

uintptr_t retag(const Object& object, unsigned tag) {
  if (object.region != nullptr || !backing().traits.slot_tags) return 0;
  return dispatch(
      object, [&](Slab& slab) { return retag_slot(slab, index_in(slab, object.start), tag); },
      [&](Fenced& fenced) { return retag_fenced(fenced, tag); });
}

void note_closed(const Object& object, bool closed) {
  auto& fenced = static_cast<Fenced&>(*span_at(object.start));
  if (fenced.use != Use::tolerated) store_relaxed(fenced.live_size, closed ? 0 : fenced.size);
}

void pin(const Object& object) { pin_by(object, 1); }

void unpin(const Object& object) { pin_by(object, -1); }

// No call reaches from one object into another, so one span is all that there is to mark.
void note_alteration(uintptr_t start, size_t size, bool replaced) {
  Span* const span = size != 0 ? span_at(start) : nullptr;
  if (span == nullptr || (span->kind != SpanKind::fenced && span->kind != SpanKind::slab) ||
      is_claim(*span, tag::untagged(start))) {
    return;
  }
  const Alteration before = load_relaxed(span->alteration);
  store_relaxed(span->alteration,
                std::max(before, replaced ? Alteration::replaced : Alteration::advised));
  // A sweep may be reading the span in the belief that it is plain, and holds this lock if so.
  if (before == Alteration::none && roots.settings.sweep && !Lock::is_inside())
    const os::Locked locked(pages().lock);
}

bool is_interrupted() { return Lock::is_inside(); }

bool open_for_logging(uintptr_t pointer) {
  Span* const span = span_at(pointer);
  return span != nullptr && span->kind == SpanKind::fenced &&
         breach_plot(static_cast<Fenced&>(*span), pointer);
}

}  // namespace sticky::heap
