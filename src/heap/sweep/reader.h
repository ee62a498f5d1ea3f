// Brings memory to the marker without a fault and without making an untouched page real. The
// program may have closed any page, and another thread may unmap one that is not the heap's at any
// moment.
#pragma once

#include "heap/sweep/marker.h"

namespace sticky::heap {

// What a reader needs of metadata.
struct ReaderBuffers {
  uint64_t page_entries[512];
  char copy[64 * kKiB];
  uint8_t probes_ranges;  // 1 or 2 for no or yes, once that is known
};

// Lasts for one slice of a sweep, since it holds two descriptors.
class Reader {
 public:
  Reader(Marker& marker, ReaderBuffers& buffers, ptrdiff_t budget);
  ~Reader();
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  // Whether the kernel lets this process read its own memory, so that any mapping can be scanned.
  [[nodiscard]] bool has_kernel() const { return page_map_ && memory_; }

  // Each of these takes the cost of its work from `budget`. The last two stop when that is spent,
  // and return where; or 0 if they are done.

  // A range of a span, or of other memory that is sure to stay mapped meanwhile.
  void scan_held(const Extent& range, const Span* span = nullptr);
  // The slots that may be live. Under the page lock.
  void scan_slab(const Slab& slab);
  // The pages of a live object from `from` on. Under the page lock.
  uintptr_t scan_fenced(const Fenced& object, uintptr_t from);
  // A private mapping of the program's. It may be gone by now.
  uintptr_t scan_mapping(const Extent& range);

  ptrdiff_t budget;

 private:
  Extent next_written(const Extent& range);
  void scan_by_kernel(const Extent& range);
  bool is_readable(uintptr_t address);
  bool is_all_readable(const Extent& range);

  Marker& marker_;
  ReaderBuffers& buffers_;
  const os::KernelFile page_map_ = os::KernelFile::own("pagemap");
  const os::KernelFile memory_ = os::KernelFile::own("mem");
  unsigned last_tag_ = 0;
};

}  // namespace sticky::heap
