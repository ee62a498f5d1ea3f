// The calls by which a program changes its pages. The heap must know if they are those of a large
// object, which it then does not keep for another. Each goes on to the next definition, which may
// be a hook that tracks pinned memory.
#include <sys/mman.h>

#include "define.h"
#include "heap/heap.h"
#include "next.h"
#include "os/syscall.h"
#include "runtime/advice.h"
#include "tag/carrier.h"

using namespace sticky;
using preload::Next;

namespace {

// There is no next definition for an IFUNC resolver that calls us before we are relocated.
template <typename Result, typename... Arguments>
Result pass_on(Next next, long number, Arguments... arguments) {
  if (auto* const function = next.as<Result(Arguments...)>()) return function(arguments...);
  const long result = os::sys(number, arguments...);
  return (Result)(os::failed(result) ? -1 : result);  // NOLINT(google-readability-casting)
}

}  // namespace

STICKY_DEFINE(int, madvise, void* start, size_t size, int advice) {
  return runtime::advise(start, size, advice, [](void* pages, size_t bytes, int what) {
    return pass_on<int>(Next("madvise"), SYS_madvise, pages, bytes, what);
  });
}

STICKY_DEFINE(int, mprotect, void* start, size_t size, int protection) {
  heap::note_alteration(address_of(start), size, false);
  return pass_on<int>(Next("mprotect"), SYS_mprotect, start, size, protection);
}

STICKY_DEFINE(int, mlock, const void* start, size_t size) {
  heap::note_alteration(address_of(start), size, false);
  return pass_on<int>(Next("mlock"), SYS_mlock, start, size);
}

STICKY_DEFINE(void*, mmap, void* start, size_t size, int protection, int flags, int file,
              long offset) {
  if ((flags & MAP_FIXED) != 0) heap::note_alteration(address_of(start), size, true);
  return pass_on<void*>(Next("mmap"), SYS_mmap, start, size, protection, flags, file, offset);
}
STICKY_EXPORT decltype(sticky_mmap) sticky_mmap64 __asm__("mmap64") __attribute__((alias("mmap")));

// In `alias` it would create every page of the heap's 128 GiB and of its shadow.
STICKY_DEFINE(int, mlockall, int flags) {
  constexpr int kOnFault = 4;  // MCL_ONFAULT
  runtime::ensure_started();
  if (tag::roots.carrier == tag::Carrier::alias && flags != 0) flags |= kOnFault;
  return Next("mlockall").as<int(int)>()(flags);
}
