#include "heap/heap.h"

#include "heap/fenced/fence.h"
#include "heap/fenced/fenced.h"
#include "heap/fenced/pool.h"
#include "heap/slabs/damage.h"
#include "heap/slabs/slab.h"
#include "heap/space/span_map.h"
#include "heap/threads/core.h"
#include "heap/threads/reclaim.h"
#include "os/libc.h"
#include "os/process.h"

namespace sticky::heap {

STICKY_SEALED os::Sealed<HeapRoots> roots{};
STICKY_SEALED os::Sealed<Core> core{};

namespace {

size_t redzone_for(const Settings& settings) {
  if (settings.for_bounds) return 16;
  if (!carried_by(tag::Carrier::mte)) return 8;
  // Tags keep neighbours apart, unless the plan lets them share one.
  return settings.plans[kOrdinaryDomain].neighbours == 0 ? 16 : 0;
}

Core fastest_core() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return avx2_core();
#endif
  return baseline_core();
}

// kClassCount if the request needs pages of its own.
size_t class_for(const Request& request) {
  // Where a domain's plan has no neighbours, its slots keep a granule of slack instead.
  const bool bare = carried_by(tag::Carrier::mte) && plan_of(request.domain).neighbours == 0;
  const size_t redzone = bare ? tag::kGranule : roots.redzone;
  // A program may discard pages that it owns, and their tags would go with them.
  if (request.use != Use::large || request.size > kLargestSlot - redzone ||
      request.alignment >
          (carried_by(tag::Carrier::mte) ? os::page_size() / 2 : kLargestSlotAlignment)) {
    return kClassCount;
  }
  size_t size_class = heap::class_for(std::max<size_t>(request.size + redzone, 1));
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
    if (has_grown()) make_up_for_growth();
    return object;
  }
  void* const object = core.take(
      *UsedCache(), bin_of(lane_for(request.domain, request.caller), size_class), request.size);
  if (object != nullptr && roots.settings.keep_history) {
    const auto& slab = static_cast<Slab&>(*span_at(address_of(object)));
    slab.histories[index_in(slab, address_of(object))] = {request.stack, 0, request.origin};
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
  const os::Locked locked(space().lock);
  if (span.kind == SpanKind::slab) add_pins(static_cast<Slab&>(span), count);
}

}  // namespace

bool start(const Settings& settings) {
  struct State {
    Space space;
    Slabs slabs;
    FencedPool fenced;
    Registry registry;
  };
  static constexpr char kNotKnown = 0;
  os::set_mapping_budget();
  Metadata first;
  State* state = nullptr;
  if (!first.place(state)) return false;
  state->space.metadata = first;
  state->space.zone = state->space.cursor = align_up(os::random_place(), kUnit);
  state->space.limited = !settings.strict && os::address_space_is_limited();
  static_cast<HeapRoots&>(roots) = {
      .space = &state->space,
      .slabs = &state->slabs,
      .fenced = &state->fenced,
      .registry = &state->registry,
      .settings = settings,
      .redzone = redzone_for(settings),
      .partitions = size_t{1} << (settings.strict ? kPartitionBits : 0),
      .partition_keys = {settings.strict ? os::random() : 0, settings.strict ? os::random() : 0},
      .single_threaded =
          settings.single_threaded != nullptr ? settings.single_threaded : &kNotKnown,
  };
  fenced_pool().start();
  if (!start_arenas() || !start_registry() ||
      (carried_by(tag::Carrier::alias) && !space().window.start()))
    return false;
  static_cast<Core&>(core) = fastest_core();
  core.seal();
  roots.seal();
  return true;
}

const tag::Plan& plan_of(Domain domain) { return roots.settings.plans[domain]; }

void* allocate(const Request& request) {
  void* object = try_allocate(request);
  // Under a limit, what the heap holds in reserve may be what is missing.
  for (const bool caches : {false, true}) {
    if (object != nullptr || request.use != Use::large ||
        !make_room(std::max(request.size, request.alignment), caches)) {
      break;
    }
    object = try_allocate(request);
  }
  return object;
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
      [&](Fenced& fenced) { release_fenced(fenced, stack); });
}

bool resize(const Object& object, size_t size, bool stretch) {
  const bool resized = dispatch(
      object,
      [&](Slab& slab) {
        return may_stay(slab.slot_size, object.size, size) &&
               insist_on(slab, object, "realloc",
                         [&] { return core.resize(slab, object.start, size); });
      },
      [&](Fenced& fenced) { return resize_fenced(fenced, size, stretch); });
  if (has_grown()) make_up_for_growth();
  return resized;
}

void* regrow(const Object& object, const Request& request) {
  return dispatch(
      object, [](Slab&) -> void* { return nullptr; },
      [&](Fenced& fenced) { return regrow_fenced(fenced, request); });
}

uintptr_t retag(const Object& object, unsigned tag) {
  if (object.region != nullptr || carried_by(tag::Carrier::redzone)) return 0;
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

bool open_for_logging(uintptr_t pointer) {
  Span* const span = span_at(pointer);
  return span != nullptr && span->kind == SpanKind::fenced &&
         open_one_page(static_cast<Fenced&>(*span), pointer);
}

}  // namespace sticky::heap
