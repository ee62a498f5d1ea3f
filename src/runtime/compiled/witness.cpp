#include "runtime/compiled/witness.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/auxv.h>

#include <cerrno>

#include "os/process.h"
#include "os/syscall.h"

namespace sticky::runtime {

// A coroutine's stack may have been freed, so the kernel does the reading. A futex requeue compares
// a word without waiting, and every sandbox allows it.
bool is_abandoned(const abi::StackSlot& slot, uintptr_t link) {
  const bool chained = (link & abi::StackSlot::kChained) != 0;
  const uint32_t expected = chained ? slot.serial : static_cast<uint32_t>(address_of(&slot));
  uint32_t unused = 0;
  const long result =
      os::sys(SYS_futex, witness_in(link), FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &unused, expected);
  return result == -EAGAIN || result == -EFAULT;
}

access::Range readable_range(uintptr_t address, size_t enough) {
  const size_t page = os::page_size();
  auto range = access::Range{address, address + 1}.widened_to(page);
  while (range.size() < enough && os::is_readable(range.end)) range.end += page;
  while (range.size() < enough && os::is_readable(range.start - page)) range.start -= page;
  return range;
}

bool is_on_own_stack(uintptr_t address) {
  // The kernel puts AT_RANDOM above the first thread's stack, and libc puts each other thread's
  // descriptor above its stack.
  const bool is_first = os::thread_id() == os::process_id();
  const uintptr_t top = is_first ? getauxval(AT_RANDOM) : (uintptr_t)pthread_self();
  if (address > top) return false;
  for (uintptr_t page = align_down(top, os::page_size()); page > address; page -= os::page_size()) {
    if (!os::is_readable(page - os::page_size())) return false;
  }
  return true;
}

}  // namespace sticky::runtime
