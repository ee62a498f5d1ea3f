// Where the heap's state is. Each folder keeps its own in metadata memory, and the root that leads
// there is read-only. Locks are taken in this order: the registry, the shared cache's turn, one
// cache, one arena, pages.
#pragma once

#include "heap/heap.h"
#include "os/sealed.h"
#include "tag/carrier.h"

namespace sticky::heap {

struct Space;
struct Slabs;
class FencedPool;
struct Registry;

struct HeapRoots {
  Space* space;
  Slabs* slabs;
  FencedPool* fenced;
  Registry* registry;
  Settings settings;
  size_t redzone;     // the least slack of any slot's object
  size_t partitions;  // of the ordinary domain, by caller
  uint64_t partition_keys[2];
  const char* single_threaded;  // not 0 while libc knows that there is one thread
  unsigned cache_key;           // a pthread_key_t
  bool has_cache_key;
};
extern STICKY_HIDDEN os::Sealed<HeapRoots> roots;

STICKY_INLINE bool carried_by(tag::Carrier carrier) { return tag::roots.carrier == carrier; }

}  // namespace sticky::heap
