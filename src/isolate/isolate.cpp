#include "isolate/isolate.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>

#include "config/options.h"
#include "heap/heap.h"
#include "heap/lookup.h"
#include "isolate/census.h"
#include "isolate/sites.h"
#include "isolate/targets.h"
#include "os/random.h"
#include "os/syscall.h"
#include "report/report.h"
#include "report/stack_depot.h"

namespace sticky::isolate {
namespace {

using config::Placement;
using config::Triage;

// The heap gives larger objects guard pages anyway.
constexpr size_t kLargestInSlab = 256 * kKiB;

config::Isolation placed_at(bool front) {
  return {.placement = front ? Placement::underflow : Placement::overflow};
}

bool is_limited(int resource) {
  rlimit limit{};
  return !os::failed(os::sys(SYS_prlimit64, 0, resource, 0, &limit)) && limit.rlim_cur < 64 * kGiB;
}

bool places_every_object() {
  return config::options.triage != Triage::off && config::options.triage != Triage::count;
}

// Each realloc on guard pages is a move. Past a budget, large buffers go to the domain, which has
// guard pages for them too and grows them in linear time.
bool moves_too_much(const heap::Request& request) {
  constexpr size_t kBudget = 256 * kMiB;
  static constinit size_t moved = 0;
  return request.growing && request.size > kLargestInSlab &&
         add_relaxed(moved, std::min(request.size, kBudget)) > kBudget;
}

void* allocate_guarded(heap::Request request, heap::Use use, config::Isolation how) {
  if (use != heap::Use::sample && moves_too_much(request)) return nullptr;
  if (request.stack == 0 && request.variable == nullptr) request.stack = report::capture_stack();
  request.use = use;
  request.at_front = how.placement == Placement::underflow;
  request.pad = how.pad;
  return heap::allocate(request);
}

STICKY_COLD void say_once_that_it_is_weaker(bool tolerated) {
  static constinit bool said[2] = {};
  if (__atomic_exchange_n(&said[tolerated ? 1 : 0], true, __ATOMIC_RELAXED)) return;
  os::Text<> line;
  line << "warning: a limit on guard pages is reached, so some isolated objects "
       << (tolerated ? "get backend=domain, where their bugs are not tolerated"
                     : "get only the weaker protection of backend=domain");
  os::say(line.view());
}

void* allocate_in(heap::Domain domain, heap::Request request, config::Isolation how) {
  request.domain = domain;
  const bool guarded = how.backend == config::Backend::guard;
  const bool tolerated = how.action == config::Action::tolerate;
  const heap::Use use = tolerated ? heap::Use::tolerated : heap::Use::isolated;
  if (void* const object = guarded ? allocate_guarded(request, use, how) : nullptr) return object;
  // The compiler knows a variable's alignment, so on guard pages it needs no padding.
  request.alignment = std::max(request.alignment, heap::kMinAlignment);
  void* const object = heap::allocate(request);
  if (guarded && object != nullptr) say_once_that_it_is_weaker(tolerated);
  return object;
}

STICKY_NOINLINE void* allocate_for_triage(heap::Request request) {
  // The last guard pages are kept for stacks that have had few objects.
  constexpr uint64_t kCrowd = 256;
  request.domain = heap::kIsolatedDomain;
  if (request.stack == 0) request.stack = report::capture_stack();
  const uint64_t objects = count_allocation(report::frames_of(request.stack), request.size);
  if (objects <= kCrowd || !heap::guard_pages_are_scarce()) {
    heap::Request placed = request;
    if (config::options.triage == Triage::exact && request.alignment <= heap::kMinAlignment) {
      placed.alignment = 1;
    }
    const bool underflow = config::options.triage == Triage::underflow;
    if (void* const object = allocate_guarded(placed, heap::Use::isolated, placed_at(underflow)))
      return object;
  }
  count_unguarded();
  return heap::allocate(request);
}

}  // namespace

size_t start() {
  const bool has_policy = config::options.policy[0] != '\0';
  if (has_policy) load_rules(config::options.policy);
  rules.seal();
  if (!rules.all.empty()) start_matching();
  if (config::options.triage != Triage::off) start_census();
  return rules.own_tags;
}

heap::Isolation isolation() {
  heap::Isolation shape;
  const bool has_rules = !rules.all.empty();
  if (!has_rules && !places_every_object()) return shape;
  // Each object costs a page, and together they may take half of the machine's memory.
  struct sysinfo system{};
  if (!os::failed(os::sys(SYS_sysinfo, &system)))
    shape.most_objects = system.totalram * system.mem_unit / 2 / os::page_size();
  if (!places_every_object() && (is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA))) return shape;
  // An access up to this far from an object is still nearer to it than to any other. A policy
  // stops whatever triage can see, so both have it.
  shape.gap = 64 * kKiB;
  shape.quarantine_bytes = places_every_object() ? 32 * kGiB : 128 * kMiB;
  if (places_every_object()) shape.quarantine_length = SIZE_MAX;
  return shape;
}

bool watches_sites() { return !rules.all.empty() || places_every_object(); }

bool allocate_if_named(const heap::Request& request, uintptr_t caller, void*& result,
                       uintptr_t stack) {
  const uint64_t domain = known_domain(caller, stack);
  if (domain == heap::kOrdinaryDomain) return false;
  if (domain < heap::kMaxDomains) {
    result = allocate_in(static_cast<heap::Domain>(domain), request,
                         {.backend = config::Backend::domain});
    return true;
  }
  if (STICKY_UNLIKELY(places_every_object())) {
    result = allocate_for_triage(request);
    return true;
  }
  const HeapRule* const rule = match(caller, request.size);
  if (rule == nullptr) return false;
  if (STICKY_UNLIKELY(config::options.triage == Triage::count)) count_named();
  result = allocate_in(rule->domain, request, rule->isolation);
  return true;
}

void* allocate_sample(const heap::Request& request) {
  // Overflows are the commoner bug. With sample=1 nothing is left to chance.
  const bool underflow = config::options.sample > 1 && os::random() % 4 == 0;
  if (request.size > kLargestInSlab || request.alignment > kLargestInSlab) return nullptr;
  return allocate_guarded(request, heap::Use::sample, placed_at(underflow));
}

void* allocate(const heap::Request& request, config::Isolation how) {
  return allocate_in(heap::kIsolatedDomain, request, how);
}

void* allocate_variable(size_t size, size_t alignment, config::Isolation how,
                        const Variable& variable) {
  return allocate({.size = size,
                   .alignment = alignment,
                   .origin = heap::Origin::unknown,
                   .variable = &variable},
                  how);
}

void release_variable(void* pointer) {
  heap::Object object;
  const uintptr_t address = address_of(pointer);
  if (!heap::find(address, object) || object.freed || object.start != address) {
    report::raise({.kind = report::Kind::double_free,
                   .access = report::Access::free,
                   .address = address,
                   .subject = object,
                   .found_by = "return"});
  } else {
    heap::release(object, 0);
  }
}

void* allocate_like(const heap::Object& old, const heap::Request& request) {
  if (old.use == heap::Use::sample) {
    // A buffer that grows in many steps must not pay for a sample at each.
    const bool again = os::random() % std::max(config::options.sample, 1U) == 0;
    void* const sample = again ? allocate_sample(request) : nullptr;
    return sample != nullptr ? sample : heap::allocate(request);
  }
  if (places_every_object()) return allocate_for_triage(request);
  config::Isolation how = placed_at(old.at_front);
  how.pad = old.pad;
  if (!old.guarded()) how.backend = config::Backend::domain;
  if (old.use == heap::Use::tolerated) how.action = config::Action::tolerate;
  return allocate_in(old.domain, request, how);
}

bool survive_fault(const report::Fault& fault) {
  heap::Object object;
  if (config::options.on_error != config::OnError::log || !heap::find(fault.address, object) ||
      object.use != heap::Use::sample) {
    return false;
  }
  // Opening a page empties it. On one that holds a live object, a tag or the program is the cause.
  const uintptr_t page = align_down(fault.address, os::page_size());
  const bool is_in_use = !object.freed && page < object.start + std::max<size_t>(object.size, 1) &&
                         object.start < page + os::page_size();
  if (is_in_use || !heap::open_for_logging(tag::untagged(page))) return false;
  report::raise(fault);
  return true;
}

void lock_all() { targets_lock.lock(); }

void unlock_all() { targets_lock.unlock(); }

}  // namespace sticky::isolate
