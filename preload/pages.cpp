// The calls by which a program changes its pages. The heap must know if they are those of a large
// object, which it then does not keep for another. Each goes on to the next definition, which may
// be a hook that tracks pinned memory.
#include <sys/mman.h>

#include "define.h"
#include "heap/heap.h"
#include "next.h"
#include "runtime/advice.h"
#include "tag/carrier.h"

using namespace sticky;
using preload::Next;

STICKY_DEFINE(int, madvise, void* start, size_t size, int advice) {
  return runtime::advise(start, size, advice, Next("madvise").as<runtime::Madvise>());
}

STICKY_DEFINE(int, mprotect, void* start, size_t size, int protection) {
  heap::note_alteration(address_of(start), size, false);
  return Next("mprotect").as<int(void*, size_t, int)>()(start, size, protection);
}

STICKY_DEFINE(int, mlock, const void* start, size_t size) {
  heap::note_alteration(address_of(start), size, false);
  return Next("mlock").as<int(const void*, size_t)>()(start, size);
}

STICKY_DEFINE(void*, mmap, void* start, size_t size, int protection, int flags, int file,
              long offset) {
  if ((flags & MAP_FIXED) != 0) heap::note_alteration(address_of(start), size, true);
  return Next("mmap").as<decltype(sticky_mmap)>()(start, size, protection, flags, file, offset);
}
STICKY_EXPORT decltype(sticky_mmap) sticky_mmap64 __asm__("mmap64") __attribute__((alias("mmap")));

// In `alias` it would create every page of the heap's 128 GiB and of its shadow.
STICKY_DEFINE(int, mlockall, int flags) {
  constexpr int kOnFault = 4;  // MCL_ONFAULT
  runtime::ensure_started();
  if (tag::roots.carrier == tag::Carrier::alias && flags != 0) flags |= kOnFault;
  return Next("mlockall").as<int(int)>()(flags);
}
