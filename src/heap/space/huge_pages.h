// When a growing pool should ask for huge pages.
//
// A huge page usually arrives five times sooner than its 512 small ones. But where the kernel must
// compact memory first, or the host of a virtual machine has taken its free huge pages away, it
// takes five times longer. So each one is timed, and a pause follows when they have lost more time
// than they have saved of late.
#pragma once

#include <algorithm>

#include "os/compiler.h"

namespace sticky::heap {

class HugePagePolicy {
 public:
  // Pages that come ahead of their use also back the half-used slabs, of which each arena has its
  // own. Below this for each arena, those would be too much of the heap.
  static constexpr size_t kFrom = 4 * kMiB;
  // From here on they repay any delay, in TLB misses.
  static constexpr size_t kAlwaysFrom = 256 * kMiB;

  // What one saves, in microseconds. With aliases its small pages are mapped once for each view.
  static constexpr int64_t kWorth = 1500;
  static constexpr int64_t kWorthWithAliases = 5000;

  [[nodiscard]] bool wants_one(size_t pool_bytes) const { return pool_bytes >= resume_at_; }

  void note_arrival(size_t pool_bytes, uint64_t microseconds, int64_t worth) {
    saved_ = std::min(saved_ + worth, 4 * worth) - static_cast<int64_t>(microseconds);
    if (saved_ >= 0) return;
    saved_ = 0;
    resume_at_ = std::min(4 * pool_bytes, kAlwaysFrom);
  }

 private:
  size_t resume_at_ = 0;
  int64_t saved_ = 0;
};

}  // namespace sticky::heap
