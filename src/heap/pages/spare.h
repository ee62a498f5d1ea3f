// Spare memory: empty slabs and the freed blocks of busy sizes, which still have their pages. There
// is one list of them, one budget and one clock. This says how much is to be purged, and
// threads/reclaim.cpp purges it, oldest first.
//
//   - The budget is what the program has lately taken back after it was purged. It fades with time.
//   - Fresh memory is paid for by purging as much of what is spare beyond the budget. Sizes do
//     not all peak at once, so the budget never takes the heap beyond 1.25 times its peak use.
//   - Without such growth, 8 MiB and a quarter of the slabs in use may stay on top of the budget.
//   - What has lain unused for a period of the clock goes, whatever the budget.
#pragma once

#include <algorithm>

#include "heap/map/span.h"

namespace sticky::heap {

// The period of the clock.
constexpr uint64_t kDecayMs = 300;
// The most that is purged in one small call, which so never stalls for long.
constexpr size_t kPurgeStep = 2 * kMiB;

// What was lately purged of one size.
struct Purged {
  size_t bytes;
  uint64_t at_ms;
};

// Used under the page lock, but for is_due() and growth().
class Spare {
 public:
  void add(Span& span, size_t bytes);
  void remove(Span& span, size_t bytes);
  // The span that is to be purged next, or null.
  [[nodiscard]] Span* next_due() const { return due_ != 0 ? list_.front() : nullptr; }
  void note_purged(Purged& size, size_t bytes);
  // Fresh memory was taken for a size.
  void note_growth(Purged& size, size_t bytes);
  // Makes a step of what has lain unused due. False if there is none.
  bool decay(uint64_t now_ms);
  void make_all_due();
  // After the purging.
  void settle() { store_relaxed(due_, 0); }

  [[nodiscard]] bool is_due() const { return load_relaxed(due_) != 0; }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  // All the fresh memory that was ever taken.
  [[nodiscard]] size_t growth() const { return load_relaxed(growth_); }
  [[nodiscard]] Span* oldest() const { return list_.front(); }

  // Their owners keep these up, the second without the lock.
  size_t slab_bytes_in_use = 0;
  size_t fenced_bytes_in_use = 0;

 private:
  void make_due(size_t bytes) { store_relaxed(due_, std::max(due_, bytes)); }

  SpareSpans<Span> list_;
  size_t bytes_ = 0;
  size_t budget_ = 0;
  size_t peak_ = 0;  // of what is in use, of late
  size_t due_ = 0;
  size_t growth_ = 0;
  uint64_t faded_ms_ = 0;
};

}  // namespace sticky::heap
