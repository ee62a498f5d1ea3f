#include "runtime/routes.h"

#include "config/options.h"
#include "heap/map/span_map.h"
#include "isolate/isolate.h"
#include "os/libc.h"
#include "runtime/allocate.h"
#include "runtime/base_heap.h"
#include "runtime/profile.h"

namespace sticky::runtime {
namespace {

using heap::core;
using heap::this_thread;

template <typename Result, typename... Arguments>
Result go_on(Arguments... arguments, Result (*otherwise)(Arguments...)) {
  return otherwise(arguments...);
}
constexpr auto kAllocateInGeneral = go_on<void*, size_t, uintptr_t>;

// kMaxDomains or more if the policy has to be asked.
STICKY_INLINE size_t domain_for(Site site) {
  return routes.watches_sites ? isolate::known_domain(site.caller, site.stack)
                              : heap::kOrdinaryDomain;
}

// Whether every pointer that is not ours is the base heap's.
STICKY_INLINE bool base_heap_owns_the_rest() {
  return has_base_heap() && (base_heap.collect == nullptr || os::libc_heap_is_idle());
}

// The rest are for a policy, and for `Targeted`, where the base heap has the ordinary objects.

template <bool Targeted>
void* allocate_by_site(size_t size, uintptr_t caller, heap::AllocateOtherwise* otherwise) {
  const size_t domain = domain_for(STICKY_SITE(caller));
  if (domain >= heap::kMaxDomains) return otherwise(size, caller);
  if (domain != heap::kOrdinaryDomain) return core.allocate_in(size, caller, otherwise, domain);
  if (!Targeted) return core.entry_points.allocate(size, caller, otherwise);
  void* const block = this_thread.countdown > 0 && has_base_heap()
                          ? base_heap.malloc(base_heap.size_for(size))
                          : nullptr;
  if (block == nullptr) return otherwise(size, caller);
  this_thread.countdown--;
  return block;
}

void release_targeted(void* pointer, size_t size, heap::ReleaseOtherwise* otherwise) {
  if (heap::span_at(address_of(pointer)) == nullptr && base_heap_owns_the_rest())
    return base_heap.free(pointer);
  core.entry_points.release_sized(pointer, size, otherwise);
}

void* reallocate_by_site(void* pointer, size_t size, uintptr_t caller,
                         heap::ReallocateOtherwise* otherwise) {
  const heap::Span* const span = heap::span_at(address_of(pointer));
  // A rule has nothing to add for an object that is in an isolated domain already.
  const bool settled = (span != nullptr && span->domain != heap::kOrdinaryDomain) ||
                       domain_for(STICKY_SITE(caller)) == heap::kOrdinaryDomain;
  if (settled && span != nullptr)
    return core.entry_points.reallocate(pointer, size, caller, otherwise);
  void* const block = settled && base_heap_owns_the_rest()
                          ? base_heap.realloc(pointer, base_heap.size_for_realloc(size))
                          : nullptr;
  return block != nullptr ? block : otherwise(pointer, size, caller);
}

}  // namespace

STICKY_SEALED os::Sealed<Routes> routes{
    {{kAllocateInGeneral, go_on<void, void*, size_t>, go_on<void, void*, size_t>,
      go_on<void*, void*, size_t, uintptr_t>},
     kAllocateInGeneral,
     false}};

void choose_routes(bool serves) {
  heap::EntryPoints& entry_points = routes;
  routes.watches_sites = serves && isolate::watches_sites();
  if (serves && !heap::roots.settings.keep_history) {
    if (config::options.mode == config::Mode::targeted) {
      entry_points = {allocate_by_site<true>, release_targeted, release_targeted,
                      reallocate_by_site};
    } else {
      entry_points = core.entry_points;
      if (routes.watches_sites)
        entry_points = {allocate_by_site<false>, entry_points.release, entry_points.release_sized,
                        reallocate_by_site};
      routes.allocate_zeroed = routes.allocate;
    }
  }
  profile::start(serves, routes);
}

}  // namespace sticky::runtime
