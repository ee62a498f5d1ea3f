// The conservative scan. Each span with candidates has a bit for each, and any aligned word that
// points into a candidate, or just past it, clears that bit.
#pragma once

#include "heap/map/span.h"

namespace sticky::heap {

// Lives in metadata, which no scan reads. Used under the sweep's lock.
class Marker {
 public:
  // Enters a span whose `candidates` are set.
  void choose(Span& span, uint64_t* candidates);
  // Takes one out again, or returns null.
  Span* take_chosen();
  [[nodiscard]] bool has_chosen() const { return chosen_ != nullptr; }

  // Reads whole words of memory that is known to be readable.
  void scan(uintptr_t start, size_t size);

  // The slots that were found, in bytes.
  size_t retained_bytes = 0;
  // If set, the start of each candidate that is found is added here.
  uintptr_t* found = nullptr;

 private:
  static constexpr size_t kBatch = 512;

  template <bool Tight>
  void mark(size_t count);
  void hit(const Span& span, size_t index);

  Span* chosen_ = nullptr;
  // Bits 32 to 47 of all candidates lie in this range, which rules out nearly all other data.
  uint16_t lowest_ = 0;
  uint16_t highest_ = 0;
  uint64_t suspects_[kBatch + 8];
};

}  // namespace sticky::heap
