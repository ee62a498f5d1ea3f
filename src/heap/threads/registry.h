// Which thread has which cache: first use, thread exit, and fork.
#pragma once

#include "heap/threads/cache.h"

namespace sticky::heap {

struct ThreadState {
  Cache* cache;
  size_t short_below;   // smaller sizes take the short form of malloc
  int32_t countdown;    // allocations until the runtime wants to see one
  uint8_t frees;        // that it has made without a cache
  bool cache_is_ready;  // it has one, which holds no ready slots from before a fork
  bool uncached;        // the thread is ending, or there was no cache for it
};
extern STICKY_HIDDEN STICKY_TLS ThreadState this_thread;

struct Registry {
  Lock lock;
  Cache* all;
  const Cache* first;  // the first thread's
  Cache* spare;
  Cache* by_owner[256];
  Cache* next_to_visit;
  size_t made;
  size_t in_use;

  // For threads that have none of their own, one at a time.
  Lock shared_turn;
  Cache* shared;

  size_t next_round_at;  // the heap's growth at which the caches are next visited
  uint64_t ticked_ms;
};
STICKY_INLINE Registry& registry() { return *roots.registry; }
inline size_t cache_count() { return std::max<size_t>(load_relaxed(registry().in_use), 1); }

[[nodiscard]] bool start_registry();

// The calling thread's cache, made if need be; or else the shared one, for as long as this lives.
class UsedCache {
 public:
  explicit UsedCache(bool for_free = false);
  ~UsedCache() {
    if (cache_ == registry().shared) registry().shared_turn.unlock();
  }
  UsedCache(const UsedCache&) = delete;
  UsedCache& operator=(const UsedCache&) = delete;

  Cache& operator*() const { return *cache_; }

 private:
  Cache* cache_;
};

// In a forked child. Takes no lock.
void adopt_caches_after_fork();

}  // namespace sticky::heap
