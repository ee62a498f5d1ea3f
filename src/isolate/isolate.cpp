#include "isolate/isolate.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <csignal>

#include "config/options.h"
#include "heap/heap.h"
#include "heap/lookup.h"
#include "isolate/sites.h"
#include "isolate/targets.h"
#include "os/libc.h"
#include "os/process.h"
#include "os/random.h"
#include "os/syscall.h"
#include "report/census.h"
#include "report/kernel_action.h"
#include "report/report.h"
#include "report/stack_depot.h"
#include "report/unwind.h"

namespace sticky::isolate {
namespace {

using config::options;
using config::Placement;
using config::Triage;
using report::Tally;

// The heap gives larger objects guard pages anyway.
constexpr size_t kLargestInSlab = 256 * kKiB;

config::Isolation placed_at(bool front) {
  return {.placement = front ? Placement::underflow : Placement::overflow};
}

uint64_t limit_of(int resource) {
  rlimit limit{};
  return os::failed(os::sys(SYS_prlimit64, 0, resource, 0, &limit)) ? UINT64_MAX : limit.rlim_cur;
}

// The machine's, or the container's if that is less.
uint64_t memory_size() {
  struct sysinfo system{};
  const bool is_known = !os::failed(os::sys(SYS_sysinfo, &system));
  const uint64_t installed = is_known ? system.totalram * system.mem_unit : UINT64_MAX;
  char buffer[32];
  std::string_view limit = os::KernelFile("/sys/fs/cgroup/memory.max").read(buffer);
  if (limit.ends_with('\n')) limit.remove_suffix(1);
  uint64_t allowed = 0;
  return config::read_number(limit, allowed) ? std::min(allowed, installed) : installed;
}

bool places_every_object() {
  return options.triage != Triage::off && options.triage != Triage::count;
}

// Each realloc on guard pages is a move. Past a budget, large buffers go to the heap, which has
// guard pages for them too and grows them in linear time.
bool moves_too_much(const heap::Request& request) {
  constexpr size_t kBudget = 256 * kMiB;
  static constinit size_t moved = 0;
  return request.growing && request.size > kLargestInSlab &&
         add_relaxed(moved, std::min(request.size, kBudget)) > kBudget;
}

void* allocate_guarded(heap::Request request, heap::Use use, config::Isolation how) {
  if (moves_too_much(request)) return nullptr;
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
  const uint64_t objects = report::count_allocation(report::frames_of(request.stack), request.size);
  if (objects <= kCrowd || !heap::guard_pages_are_scarce()) {
    heap::Request placed = request;
    if (options.triage == Triage::exact && request.alignment <= heap::kMinAlignment) {
      placed.alignment = 1;
    }
    const bool underflow = options.triage == Triage::underflow;
    if (void* const object = allocate_guarded(placed, heap::Use::isolated, placed_at(underflow)))
      return object;
  }
  report::count(Tally::unguarded);
  return heap::allocate(request);
}

// Chance must not end a process, so a sample that nobody asked for survives a read as an ordinary
// object would. Under MTE an ordinary object would not.
bool may_go_on(const heap::Object& object, report::Access access) {
  const bool logs = options.on_error == config::OnError::log;
  const bool reads = access == report::Access::read;
  if (object.use == heap::Use::sample)
    return logs || (reads && !options.sample_was_given() && options.mode != config::Mode::mte);
  return logs && reads && !object.isolated && !object.freed;
}

}  // namespace

size_t start() {
  const bool has_policy = options.policy[0] != '\0';
  if (has_policy) load_rules(options.policy);
  if (!rules.all.empty()) start_matching();
  return rules.own_tags;
}

heap::Isolation isolation() {
  heap::Isolation shape;
  const bool guards_all = places_every_object() || options.sample == 1;
  const bool takes_samples = options.sample != 0 && options.sample_was_given();
  shape.samples_were_asked_for = takes_samples;
  if (rules.all.empty() && !guards_all && !takes_samples) return shape;
  // Each object costs a page, and together they may take half of the memory.
  shape.most_objects = memory_size() / 2 / os::page_size();
  const uint64_t address_space = std::min(limit_of(RLIMIT_AS), limit_of(RLIMIT_DATA));
  const bool is_cramped = address_space < 64 * kGiB && !places_every_object();
  // Samples must leave most of it to the program. Each takes up to 64 KiB.
  if (is_cramped && takes_samples)
    shape.most_objects = std::min(shape.most_objects, address_space / 4 / (64 * kKiB));
  if (is_cramped || (rules.all.empty() && !guards_all)) return shape;
  // An access up to this far from an object is still nearer to it than to any other. A policy
  // stops whatever triage can see, so both have it.
  shape.gap = 64 * kKiB;
  // A place that comes back from the quarantine takes fewer system calls than a new one. That
  // matters to a whole test suite, but not to the one input of a triage.
  shape.quarantine_bytes = places_every_object() ? 32 * kGiB : guards_all ? 4 * kGiB : 128 * kMiB;
  if (guards_all) shape.quarantine_length = SIZE_MAX;
  shape.packed = guards_all && address_space >= 64 * kGiB;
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
  if (STICKY_UNLIKELY(options.triage == Triage::count)) report::count(Tally::named);
  result = allocate_in(rule->domain, request, rule->isolation);
  return true;
}

void* allocate_sample(const heap::Request& request) {
  using config::SampleSide;
  const bool takes_all = options.sample == 1;
  const bool is_large = request.size > kLargestInSlab || request.alignment > kLargestInSlab;
  if (is_large && !takes_all) return nullptr;
  // Here a stray read of it could not be survived, and chance must not end the process. A filter
  // that we have not noticed allows the question if it allows threads.
  if (!options.sample_was_given() &&
      (os::is_sandboxed() ||
       (!os::is_single_threaded() && (os::signal_mask() & report::signal_bit(SIGSEGV)) != 0))) {
    return nullptr;
  }
  // Overflows are the commoner bug. With sample=1 nothing is left to chance.
  const bool at_front = options.sample_side == SampleSide::mixed
                            ? !takes_all && os::random() % 4 == 0
                            : options.sample_side == SampleSide::front;
  void* const sample = allocate_guarded(request, heap::Use::sample, placed_at(at_front));
  if (sample == nullptr && takes_all && !is_large) report::count(Tally::unguarded);
  return sample;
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
    const bool again = os::random() % std::max(options.sample, 1U) == 0;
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

bool survive_fault(report::Fault fault) {
  heap::Object object;
  if (!heap::find(fault.address, object) || !may_go_on(object, fault.access)) return false;
  // Opening a page empties it. On one that holds a live object, a tag or the program is the cause.
  const size_t size = os::page_size();
  const uintptr_t page = align_down(fault.address, size);
  const bool is_in_use = !object.freed && page < object.start + std::max<size_t>(object.size, 1) &&
                         object.start < page + size;
  const bool was_jumped_to = report::Registers::of(fault.context).pc - page < size;
  // In `alias`, the tag chooses among the views of a page.
  const uintptr_t closed = tag::in_window(page) ? page : tag::untagged(page);
  if (is_in_use || was_jumped_to || !heap::open_for_logging(closed)) return false;
  // A write to the same page is still to be caught. A view would stay read-only for later objects.
  const bool stays_guarded = fault.access == report::Access::read && !tag::in_window(closed);
  if (stays_guarded && !os::protect(closed, size, os::Protection::read)) return false;
  if (options.on_error != config::OnError::log)
    fault.note = "the object is a random sample, and the program goes on";
  report::log(fault);
  return true;
}

void lock_all() { targets_lock.lock(); }

void unlock_all() { targets_lock.unlock(); }

}  // namespace sticky::isolate
