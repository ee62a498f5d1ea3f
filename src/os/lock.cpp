#include "os/lock.h"

#include <linux/futex.h>

#include "os/syscall.h"

namespace sticky::os {

void Lock::wait() {
  // Critical sections are short, so a running holder is usually gone before a sleep would start.
  constexpr int kSpins = 64;
  for (int spin = 0; spin < kSpins; spin++) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("isb");
#endif
    if (load_relaxed(state_) == kFree && take()) return;
  }
  while (__atomic_exchange_n(&state_, kContended, __ATOMIC_ACQUIRE) != kFree) {
    sys(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kContended, 0);
  }
}

void Lock::wake() { sys(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1); }

}  // namespace sticky::os
