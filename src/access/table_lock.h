// Keeping signal handlers, and the checks that read a table, apart from its one writer.
#pragma once

#include "os/lock.h"
#include "os/process.h"

namespace sticky::access {

// Blocks these signals for a scope, and unblocks the others.
class MaskedSignals {
 public:
  explicit MaskedSignals(uint64_t mask) : before_(os::set_signal_mask(mask)) {}
  ~MaskedSignals() { os::set_signal_mask(before_); }
  MaskedSignals(const MaskedSignals&) = delete;
  MaskedSignals& operator=(const MaskedSignals&) = delete;

 private:
  uint64_t before_;
};

// Checks also run in signal handlers, which must not wait for the code that they interrupted. So a
// reader tests the guard, and does without the table if its own thread is already inside. Nothing
// else is locked, and no heap memory is touched, under it.
class TableGuard {
 public:
  TableGuard() : entered_(!inside_) {
    if (!entered_) return;
    inside_ = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    lock_.lock();
  }
  ~TableGuard() {
    if (!entered_) return;
    lock_.unlock();
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    inside_ = false;
  }
  TableGuard(const TableGuard&) = delete;
  TableGuard& operator=(const TableGuard&) = delete;

  explicit operator bool() const { return entered_; }

  // Writers are kept out during fork, but a reader that did not come along may have held it.
  static void reset_in_child() { lock_ = {}; }

 private:
  static inline constinit os::Lock lock_;
  static inline STICKY_TLS bool inside_ = false;
  bool entered_;
};

}  // namespace sticky::access
