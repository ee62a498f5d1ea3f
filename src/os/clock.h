// A clock for guesses, which never needs a system call.
#pragma once

#include "os/compiler.h"

namespace sticky::os {

// The CPU's own counter, read once the instructions before it are done.
STICKY_INLINE uint64_t ticks() {
#if defined(__x86_64__)
  __builtin_ia32_lfence();
  return __builtin_ia32_rdtsc();
#else
  uint64_t count = 0;
  asm volatile("isb\n mrs %0, cntvct_el0" : "=r"(count) : : "memory");
  return count;
#endif
}

// How long it takes to read or write a byte, right to within a factor of two.
template <typename Touch>
uint64_t nanoseconds_to(Touch touch) {
  uint64_t per_second = 3000000000;
#if defined(__aarch64__)
  asm("mrs %0, cntfrq_el0" : "=r"(per_second));
#endif
  const uint64_t start = ticks();
  touch();
  return (ticks() - start) * 1000000 / (1 + (per_second / 1000));
}

}  // namespace sticky::os
