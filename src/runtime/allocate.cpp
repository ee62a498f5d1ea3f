#include "runtime/allocate.h"

#include <algorithm>
#include <bit>
#include <cerrno>

#include "config/options.h"
#include "heap/heap.h"
#include "isolate/isolate.h"
#include "os/random.h"
#include "report/emergency.h"
#include "report/stack_depot.h"
#include "runtime/base_heap.h"
#include "runtime/leaks.h"
#include "runtime/profile.h"
#include "runtime/routes.h"
#include "runtime/startup.h"

namespace sticky::runtime {
namespace {

using config::options;
using heap::this_thread;

constexpr int64_t kAllocationsPerTick = 512;

// Allocations left after the thread's countdown until one is sampled, plus one; 0 before any draw.
STICKY_TLS int64_t until_sample;

// Roughly exponential, so that short-lived threads get their share of samples too.
int64_t draw_sample_gap(uint32_t mean) {
  constexpr unsigned kFractionBits = 16;
  // -log2 of a uniform number, with a straight line between powers of two, has this mean.
  constexpr uint64_t kMeanLogarithm = uint64_t{3} << (kFractionBits - 1);
  const uint64_t random = os::random();
  const uint64_t logarithm =
      (uint64_t(std::countl_zero(random | 1)) << kFractionBits) + (random % (1U << kFractionBits));
  return static_cast<int64_t>(1 +
                              (((logarithm * (mean - 1)) + (kMeanLogarithm / 2)) / kMeanLogarithm));
}

// The countdown has run out. Does the housekeeping, and says whether to sample this allocation.
STICKY_NOINLINE bool restart_countdown() {
  bool sampled = false;
  int64_t countdown = kAllocationsPerTick;
  if (options.sample != 0 && options.mode != config::Mode::off) {
    if (until_sample == 0) until_sample = draw_sample_gap(options.sample);
    sampled = until_sample == 1;
    until_sample = sampled ? draw_sample_gap(options.sample) : until_sample - 1;
    countdown = std::min(countdown, until_sample - 1);
    until_sample -= countdown;
  }
  this_thread.countdown = static_cast<int32_t>(countdown);
  heap::tick();
  return sampled;
}

void* or_enomem(void* block) {
  if (STICKY_UNLIKELY(block == nullptr)) errno = ENOMEM;
  return block;
}

}  // namespace

void note_site(heap::Request& request, Site site) {
  request.caller = site.caller;
  request.exempt = leak_checks_disabled > 0;
  if (options.track) request.stack = report::capture_stack();
}

bool allocate_named(const heap::Request& request, Site site, void*& result) {
  if (!routes.watches_sites || !isolate::may_be_named(site.caller) ||
      !isolate::allocate_if_named(request, site.caller, result, site.stack)) {
    return false;
  }
  // It is isolated already, so it need not be a sample.
  if (--this_thread.countdown < 0) restart_countdown();
  or_enomem(result);
  return true;
}

void* allocate_unnamed(const heap::Request& request) {
  if (STICKY_UNLIKELY(--this_thread.countdown < 0) && restart_countdown()) {
    if (void* const sample = isolate::allocate_sample(request)) return sample;
  }
  if (has_base_heap()) return or_enomem(allocate_from(base_heap, request));
  void* const object = heap::allocate(request);
  return or_enomem(object);
}

bool heap_is_usable() { return STICKY_LIKELY(ensure_started() && !heap::is_interrupted()); }

void* allocate(heap::Request request, Site site) {
  if (!heap_is_usable())
    return or_enomem(report::emergency_allocate(request.size, request.alignment));
  void* result = nullptr;
  note_site(request, site);
  if (!allocate_named(request, site, result)) result = allocate_unnamed(request);
  return profile::is_on() ? profile::count(result, request.size) : result;
}

}  // namespace sticky::runtime
