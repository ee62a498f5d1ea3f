#include "heap/pages/spare.h"

#include "heap/roots.h"
#include "os/assert.h"

namespace sticky::heap {
namespace {

// What may always stay, and what may while memory does not grow.
constexpr size_t kLeastSpare = 256 * kKiB;
constexpr size_t kAllowance = 8 * kMiB;
// The program may make no further call, so no more than this is ever left with it on a guess.
constexpr size_t kLargestBudget = 192 * kMiB;

}  // namespace

void Spare::add(Span& span, size_t bytes) {
  STICKY_ASSERT(!list_.holds(span));
  span.spare_since = os::coarse_milliseconds();
  list_.push_back(span);
  bytes_ += bytes;
  if (bytes_ <= kAllowance + (slab_bytes_in_use / 4) + budget_) return;
  // To keep a part of a peak that outgrows even the largest budget would save little.
  if (budget_ == kLargestBudget) budget_ = 0;
  // A sweep adds many slabs before any is purged.
  make_due(std::max({kPurgeStep, 2 * bytes, due_ + bytes}));
}

void Spare::remove(Span& span, size_t bytes) {
  STICKY_ASSERT(list_.holds(span) && bytes <= bytes_);
  list_.remove(span);
  bytes_ -= bytes;
}

void Spare::note_purged(Purged& size, size_t bytes) {
  const uint64_t now = os::coarse_milliseconds();
  size = {(now < size.at_ms + kDecayMs ? size.bytes : 0) + bytes, now};
  store_relaxed(due_, due_ - std::min(due_, bytes));
}

void Spare::note_growth(Purged& size, size_t bytes) {
  store_relaxed(growth_, growth_ + bytes);
  if (size.bytes != 0 && os::coarse_milliseconds() >= size.at_ms + kDecayMs) size.bytes = 0;
  const size_t taken_back = std::min(bytes, size.bytes);
  size.bytes -= taken_back;
  // Other growth means that the program has moved on to other sizes.
  budget_ = std::min(budget_ + taken_back, kLargestBudget);
  budget_ -= std::min(budget_, (bytes - taken_back) / 2);
  const size_t in_use = slab_bytes_in_use + load_relaxed(fenced_bytes_in_use) + bytes;
  peak_ = std::max(peak_, in_use);
  // A busy block waits for a later free, so one more than the program holds has to stay.
  // Under the sweep, the slots that wait are part of the peak, and have taken its margin already.
  const size_t most = peak_ + (roots.settings.sweep ? 0 : peak_ / 4);
  const size_t kept = kLeastSpare + std::min(budget_, most - in_use + bytes);
  if (bytes_ > kept) make_due(std::min(due_ + bytes, bytes_ - kept));
}

bool Spare::decay(uint64_t now_ms) {
  constexpr uint64_t kMostPeriods = 64;
  for (uint64_t n = std::min((now_ms - faded_ms_) / kDecayMs, kMostPeriods); n != 0; n--) {
    budget_ -= budget_ / 16;
    peak_ -= peak_ / 16;
    faded_ms_ = now_ms;
  }
  size_t stale = 0;
  for (const Span* span = list_.front();
       span != nullptr && span->spare_since + kDecayMs <= now_ms && stale < kPurgeStep;
       span = SpareSpans<Span>::after(*span)) {
    stale += span->extent.size;
  }
  if (stale == 0 || bytes_ <= kLeastSpare) return false;
  make_due(std::min(stale, kPurgeStep));
  return true;
}

void Spare::make_all_due() {
  budget_ = 0;
  make_due(bytes_);
}

}  // namespace sticky::heap
