// A futex lock that is valid when zeroed.
#pragma once

#include "os/compiler.h"

namespace sticky::os {

class Lock {
 public:
  bool try_lock() {
    count(1);
    if (take()) return true;
    count(-1);
    return false;
  }
  void lock() {
    count(1);
    if (STICKY_UNLIKELY(!take())) wait();
  }
  void unlock() {
    if (STICKY_UNLIKELY(__atomic_exchange_n(&state_, kFree, __ATOMIC_RELEASE) == kContended))
      wake();
    count(-1);
  }

  // Whether this thread holds any lock, or is on its way to one. A signal handler that finds so
  // must wait for none.
  static bool any_is_held() { return held_ != 0; }

 private:
  static inline STICKY_TLS int held_ = 0;

  static void count(int change) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    held_ += change;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
  }
  bool take() {
    uint32_t expected = kFree;
    return __atomic_compare_exchange_n(&state_, &expected, kHeld, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
  }

  static constexpr uint32_t kFree = 0;
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kContended = 2;

  void wait();
  void wake();

  uint32_t state_ = kFree;
};

class Locked {
 public:
  explicit Locked(Lock& lock) : lock_(lock) { lock_.lock(); }
  ~Locked() { lock_.unlock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

 private:
  Lock& lock_;
};

}  // namespace sticky::os
