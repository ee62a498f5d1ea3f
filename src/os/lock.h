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
  // `alone` says that the process has no other thread, so that nothing needs to be kept out.
  void lock(bool alone = false) {
    count(1);
    if (!alone && STICKY_UNLIKELY(!take())) wait();
  }
  void unlock(bool alone = false) {
    if (alone) {
      store_relaxed(state_, kFree);
    } else if (STICKY_UNLIKELY(__atomic_exchange_n(&state_, kFree, __ATOMIC_RELEASE) ==
                               kContended)) {
      wake();
    }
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

template <typename AnyLock>
class Locked {
 public:
  explicit Locked(AnyLock& lock) : lock_(lock) { lock_.lock(); }
  ~Locked() { lock_.unlock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

 private:
  AnyLock& lock_;
};

}  // namespace sticky::os
