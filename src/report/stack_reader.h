// Reads a stack without ever faulting. Unwind tables can be wrong, and a coroutine's first frame
// can lead anywhere, so a word is only read from memory that is known to be there.
#pragma once

#include "os/memory.h"

namespace sticky::report {

class StackReader {
 public:
  // During start-up, while any system call may still be made.
  static void find_first_stack();

  explicit StackReader(uintptr_t stack_pointer);

  // The word at an aligned address, or 0 if it cannot be read.
  STICKY_INLINE uintptr_t read(uintptr_t address) {
    if (STICKY_UNLIKELY(address - start_ >= size_)) {
      if (!os::is_readable(address)) return 0;
      start_ = align_down(address, kStep);
      size_ = kStep;
    }
    return *pointer_to<const volatile uintptr_t>(address);
  }

 private:
  static constexpr size_t kStep = 4 * kKiB;  // the smallest page

  static void set_top(uintptr_t address);
  static void learn_thread_stack(uintptr_t stack_pointer);

  uintptr_t start_ = 0;
  size_t size_ = 0;
};

}  // namespace sticky::report
