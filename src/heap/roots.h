// Where the heap's state is. Each folder keeps its own in metadata memory, and the root that leads
// there is read-only. Locks are taken in this order: the sweep, the registry, the shared cache's
// turn, one cache, one arena, pages.
#pragma once

#include "heap/heap.h"
#include "os/assert.h"
#include "os/lock.h"
#include "os/sealed.h"
#include "tag/carrier.h"

namespace sticky::heap {

class Backing;
struct Pages;
struct Slabs;
class FencedPool;
struct Registry;
struct Sweep;

struct HeapRoots {
  const Backing* backing;          // of slabs and large objects
  const Backing* private_backing;  // of all that is in no window
  Pages* pages;
  Slabs* slabs;
  FencedPool* fenced;
  Registry* registry;
  Sweep* sweep;
  bool retires_slots;  // a freed slot must wait for more than its bin: under `strict` or a sweep
  Settings settings;
  size_t redzone;     // the least slack of any slot's object
  size_t partitions;  // of the ordinary domain, by caller
  uint64_t partition_keys[2];
  const char* single_threaded;  // not 0 while libc knows that there is one thread
  unsigned cache_key;           // a pthread_key_t
  bool has_cache_key;
};
extern STICKY_HIDDEN os::Sealed<HeapRoots> roots;

// A lock of the heap. A process with one thread only counts that it is inside.
class Lock {
 public:
  void lock() {
    depth_++;
    lock_.lock(*roots.single_threaded != 0);
  }
  bool try_lock() {
    depth_++;
    if (lock_.try_lock()) return true;
    depth_--;
    return false;
  }
  void unlock() {
    lock_.unlock(*roots.single_threaded != 0);
    depth_--;
  }

  // Whether this thread is changing the heap. A call that finds so comes from a signal handler, or
  // from a hook on munmap, and must neither wait for the change nor meet it half done.
  static bool is_inside() { return depth_ != 0; }

 private:
  static inline STICKY_TLS int depth_ = 0;

  os::Lock lock_;
};

}  // namespace sticky::heap
