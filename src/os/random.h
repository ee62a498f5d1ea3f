// Randomness: SipHash-1-3 of a counter, under a key from the kernel. The key lies in the library's
// own data, and no output is stored, so neither a read of the heap nor a past draw tells the next.
#pragma once

#include "os/compiler.h"

namespace sticky::os {

// Lock-free. Only the first call of a process makes a system call.
uint64_t random();
// So that a forked child repeats neither its parent's draws nor its siblings', provided that the
// parent makes a draw after each fork. Async-signal-safe.
void reseed_random();

// The same without the shared counter, for one thread at a time. Valid when zeroed.
class Random {
 public:
  uint64_t next();

 private:
  uint64_t counter_ = 0;
};

// Takes a number below `bound` out of `bits`, and leaves the rest of them for further draws.
STICKY_INLINE size_t draw_below(size_t bound, uint64_t& bits) {
  const __uint128_t product = __uint128_t{bits} * bound;
  bits = static_cast<uint64_t>(product);
  return static_cast<size_t>(product >> 64);
}

}  // namespace sticky::os
