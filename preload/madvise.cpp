#include <cerrno>

#include "define.h"
#include "os/syscall.h"
#include "runtime/advice.h"

using namespace sticky;

STICKY_DEFINE(int, madvise, void* start, size_t size, int advice) {
  const long result = runtime::advise(address_of(start), size, advice);
  if (!os::failed(result)) return static_cast<int>(result);
  errno = static_cast<int>(-result);
  return -1;
}
