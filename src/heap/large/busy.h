// Busy sizes. Fresh pages cost many times more than it does to zero used ones, and so does any
// system call. While the program frees blocks of some size fast, they keep their pages and their
// guard pages, and serve again where they lie.
#pragma once

#include "heap/pages/spare.h"

namespace sticky::heap {

// Used under the page lock. Here a size is a doubling.
class BusySizes {
 public:
  static constexpr size_t kLargest = 32 * kMiB;

  // Counts the free of a block, and says whether its size is busy.
  bool count_free(size_t size);
  [[nodiscard]] bool is_busy(size_t size) const;
  // For a block of a busy size that reads as zero: whether it is likely to have been written.
  bool was_filled_with_zeroes(size_t size);

  // A block that waits for a sweep is spare at once, and on offer only afterwards.
  void add(Fenced& block);
  void offer(Fenced& block) { sizes_[index_of(block.open.size)].resting.push_back(block); }
  void remove(Fenced& block);
  // A resting block for a request, or null. It may be too small, but then has room to grow.
  [[nodiscard]] Fenced* find(const Request& request) const;

  // Whether the last free of this size was kept, and so the next block is likely to be.
  [[nodiscard]] bool is_kept(size_t size) const {
    return is_busy(size) && sizes_[index_of(size)].was_kept;
  }
  void limit(size_t size) { too_large_ = std::min(size, too_large_ - 1) + 1; }

  // A block can grow where it lies, so the sizes share this.
  Purged purged;
  // What live objects were given beyond their needs. Needs no lock.
  size_t lent_bytes;

 private:
  static constexpr size_t kSmallest = 64 * kKiB;

  struct Size {
    SpanList<Fenced> resting;
    bool was_kept;
    size_t heat;  // the bytes that were freed, less what the clock has taken away
    uint64_t heated_ms;
    size_t trusted_bytes;  // so many more that read as zero are taken to have been written
    size_t trial_bytes;    // that read as zero and were unmapped since `trial_ms`
    uint64_t trial_ms;
  };

  static size_t index_of(size_t size) {
    return std::bit_width(std::clamp(size, kSmallest, kLargest) / kSmallest) - 1;
  }

  Size sizes_[std::bit_width(kLargest / kSmallest)];
  uint64_t frees_;
  size_t too_large_;  // one more than the least limit that was set, or 0
};

}  // namespace sticky::heap
