#include "heap/threads/registry.h"

#include <pthread.h>

#include "heap/pages/pages.h"
#include "os/libc.h"

namespace sticky::heap {

STICKY_TLS ThreadState this_thread;

namespace {

// The rest of this namespace is called under the registry's lock, but for at_thread_exit.

Cache* new_cache() {
  Registry& all = registry();
  const os::Locked locked(pages().lock);
  auto* const cache = static_cast<Cache*>(
      pages().metadata.allocate_forever(sizeof(Cache) + (lane_count() * kLaneBytes)));
  if (cache == nullptr) return nullptr;
  // The shared cache comes first, and has the first thread's arena.
  cache->arena = &slabs().arenas[(std::max<size_t>(all.made, 1) - 1) % slabs().arena_count];
  pages().arenas = std::min(all.made++, slabs().arena_count);
  if (all.made == 2) all.first = cache;
  cache->next = all.all;
  return all.all = cache;
}

// Where the list of caches whose owners hash alike has this owner's, or ends.
Cache*& link_for(const void* owner) {
  Cache** link = &registry().by_owner[(address_of(owner) * 0x9e3779b97f4a7c15) >> 56];
  while (*link != nullptr && (*link)->owner != owner) link = &(*link)->next_alike;
  return *link;
}

// A thread whose first call comes after its last key destructor never gives its cache back. That
// shows when a later thread has its thread-local data in the same place, and it inherits the cache.
Cache* claim_cache() {
  Registry& all = registry();
  const os::Locked locked(all.lock);
  Cache*& link = link_for(&this_thread);
  if (link != nullptr) return link;
  Cache* const cache =
      all.spare != nullptr ? std::exchange(all.spare, all.spare->next_alike) : new_cache();
  if (cache == nullptr) return nullptr;
  constexpr size_t kCrowd = 64;
  store_relaxed(cache->in_crowd, all.in_use >= kCrowd);
  cache->owner = &this_thread;
  cache->next_alike = nullptr;
  store_relaxed(all.in_use, all.in_use + 1);
  return link = cache;
}

// glibc keeps the top of an ended thread's stack, and what is left there would hide leaks.
STICKY_NOINLINE void clear_used_stack() {
  constexpr size_t kKept = 32 * kKiB;
  // By name, since linking them would tie the library to a new glibc.
  auto* const get_attributes =
      reinterpret_cast<decltype(pthread_getattr_np)*>(os::libc_symbol("pthread_getattr_np"));
  auto* const get_stack =
      reinterpret_cast<decltype(pthread_attr_getstack)*>(os::libc_symbol("pthread_attr_getstack"));
  pthread_attr_t attributes;
  if (get_attributes == nullptr || get_stack == nullptr || os::is_sandboxed() ||
      get_attributes(pthread_self(), &attributes) != 0) {
    return;
  }
  void* bottom = nullptr;
  size_t size = 0;
  get_stack(&attributes, &bottom, &size);
  pthread_attr_destroy(&attributes);
  const size_t unused = address_of(__builtin_alloca(1)) - address_of(bottom);
  if (unused > size) return;
  auto* const words = static_cast<volatile uintptr_t*>(bottom);
  for (size_t at = unused - std::min(unused, kKept); at + 8 <= unused; at += 8) words[at / 8] = 0;
}

// Later destructors and libc itself may still allocate, and then use the shared cache.
void at_thread_exit(void* own) {
  Cache& cache = *static_cast<Cache*>(own);
  this_thread = {.uncached = true};
  if (roots.settings.leaks) clear_used_stack();
  {
    const os::Locked locked(cache.lock);
    drain(cache, true);
  }
  Registry& all = registry();
  const os::Locked locked(all.lock);
  link_for(cache.owner) = cache.next_alike;
  cache.owner = nullptr;
  cache.next_alike = std::exchange(all.spare, &cache);
  store_relaxed(all.in_use, all.in_use - 1);
}

}  // namespace

bool start_registry() {
  pthread_key_t key{};
  roots.has_cache_key = pthread_key_create(&key, at_thread_exit) == 0;
  roots.cache_key = key;
  return (registry().shared = new_cache()) != nullptr;
}

UsedCache::UsedCache(bool for_free) {
  // libc frees a few blocks in a thread that has ended, which is no reason for a cache.
  constexpr unsigned kFewFrees = 16;
  if (this_thread.cache == nullptr && !this_thread.uncached &&
      (!for_free || ++this_thread.frees > kFewFrees)) {
    Cache* const cache = claim_cache();
    this_thread.uncached = cache == nullptr;
    // Set first, because pthread_setspecific may allocate.
    this_thread.cache = cache;
    if (cache != nullptr && roots.has_cache_key) pthread_setspecific(roots.cache_key, cache);
  }
  cache_ = this_thread.cache;
  if (cache_ != nullptr) {
    this_thread.cache_is_ready = true;
    this_thread.short_below = cache_->in_crowd ? 0 : kLargestSmallSlot - roots.redzone + 1;
  } else {
    registry().shared_turn.lock();
    cache_ = registry().shared;
  }
  if (cache_->forks != slabs().forks) forget_ready_slots(*cache_);
}

// The caches of the other threads were caught in the middle of anything, so they are left alone for
// good. What this thread had ready is its parent's and its siblings' too, and goes at its next
// call.
void adopt_caches_after_fork() {
  Registry& all = registry();
  for (Cache** link = &all.all; *link != nullptr;) {
    Cache& cache = **link;
    if (cache.owner == nullptr || cache.owner == &this_thread) {
      link = &cache.next;
    } else {
      *link = cache.next;
      Cache*& alike = link_for(cache.owner);
      if (alike != nullptr) alike = cache.next_alike;
    }
  }
  all.next_to_visit = nullptr;
  all.in_use = this_thread.cache != nullptr ? 1 : 0;
  slabs().forks = (slabs().forks % UINT16_MAX) + 1;
  this_thread.cache_is_ready = false;
  this_thread.short_below = 0;
}

}  // namespace sticky::heap
