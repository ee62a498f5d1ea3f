#include "heap/large/busy.h"

#include "heap/pages/pages.h"

namespace sticky::heap {
namespace {

// At this rate, fresh pages cost a few percent of a core.
constexpr size_t kBusyBytesPerMs = 100 * kMiB / 1000;
// No core faults pages in as fast as this.
constexpr size_t kMostFaultedPerMs = 8 * kMiB;

// The heat from which a size is busy: several frees, and more than a short burst.
size_t threshold_for(size_t size) { return 4 * std::max(size, kMiB); }

}  // namespace

bool BusySizes::count_free(size_t size) {
  frees_++;
  if (size > kLargest) return false;
  Size& entry = sizes_[index_of(size)];
  const uint64_t now = os::coarse_milliseconds();
  entry.heat -= std::min(entry.heat, (now - entry.heated_ms) * kBusyBytesPerMs);
  entry.heat = std::min(entry.heat + size, threshold_for(size) + kLargest);
  entry.heated_ms = now;
  entry.was_kept = false;
  return is_busy(size);
}

bool BusySizes::is_busy(size_t size) const {
  return size <= kLargest && size < too_large_ - 1 && !roots.settings.strict && !keeps_memory() &&
         sizes_[index_of(size)].heat > threshold_for(size);
}

// A block that was never touched is cheap to unmap and dear to read, and one that was filled with
// zeroes is the reverse. Only time tells them apart: a trial unmaps such blocks for a while, and if
// they come no faster than pages can be faulted in, many more are kept.
bool BusySizes::was_filled_with_zeroes(size_t size) {
  constexpr uint64_t kTrialMs = 32;
  constexpr size_t kTrustedPerTrial = 128;
  Size& entry = sizes_[index_of(size)];
  if (entry.trusted_bytes >= size) {
    entry.trusted_bytes -= size;
    return true;
  }
  const uint64_t now = entry.heated_ms;
  if (entry.trial_bytes == 0) entry.trial_ms = now;
  entry.trial_bytes += size;
  if (now >= entry.trial_ms + kTrialMs) {
    const size_t per_ms = entry.trial_bytes / (now - entry.trial_ms);
    const bool faulted = per_ms >= kBusyBytesPerMs && per_ms <= kMostFaultedPerMs;
    entry.trusted_bytes = faulted ? kTrustedPerTrial * entry.trial_bytes : 0;
    entry.trial_bytes = 0;
  }
  return false;
}

void BusySizes::add(Fenced& block) {
  block.freed_as = frees_;
  sizes_[index_of(block.open.size)].was_kept = true;
  if (block.unswept == 0) offer(block);
  pages().spare.add(block, block.open.size);
}

void BusySizes::remove(Fenced& block) {
  if (block.unswept == 0) sizes_[index_of(block.open.size)].resting.remove(block);
  pages().spare.remove(block, block.open.size);
}

// Among the newest: the closest fit, or the largest for what is going to grow in many steps.
// Failing that, the one that lacks the fewest pages.
Fenced* BusySizes::find(const Request& request) const {
  constexpr int kTries = 16;
  const size_t size = request.size;
  if (size > kLargest || size >= too_large_ - 1 || request.alignment > os::page_size() ||
      request.use != Use::large || request.domain != kOrdinaryDomain) {
    return nullptr;
  }
  const size_t least = align_up(size, request.alignment);
  // An object may stop growing at once and live for long, so only a few get much room.
  const bool is_generous = request.growing && load_relaxed(lent_bytes) < 4 * kMiB;
  const size_t most = (!is_generous ? 2 : request.in_steps ? 16 : 4) * size;
  Fenced* best = nullptr;
  size_t best_cost = SIZE_MAX;
  for (size_t index = index_of(least / 2); index <= index_of(most); index++) {
    Fenced* block = sizes_[index].resting.back();
    for (int i = 0; i < kTries && block != nullptr; i++, block = SpanList<Fenced>::before(*block)) {
      const size_t has = block->open.size;
      const size_t cost = has < least ? most + least - has : request.in_steps ? most - has : has;
      if (has > most || has < least / 2 || block->freed_as == frees_ || cost >= best_cost ||
          (has < least && (request.growing || block->open.base + least + (2 * os::page_size()) >
                                                  block->extent.end()))) {
        continue;
      }
      best = block;
      best_cost = cost;
    }
  }
  return best;
}

}  // namespace sticky::heap
