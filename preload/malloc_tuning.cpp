// glibc's calls for tuning and for statistics.
#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "define.h"
#include "next.h"
#include "os/libc.h"
#include "os/process.h"
#include "runtime/base_heap.h"

using namespace sticky;

namespace sticky::preload {

// struct mallinfo with int, and struct mallinfo2 with size_t.
template <typename Number>
struct MallocFigures {
  Number arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

// Large objects stand for glibc's mapped chunks, and slabs for its arenas.
template <typename Number>
MallocFigures<Number> malloc_figures() {
  const heap::Statistics total = runtime::statistics_of_all_heaps();
  const size_t in_slabs = total.allocated_bytes - total.large_bytes;
  const size_t held = total.active_bytes - total.large_bytes + total.spare_bytes;
  MallocFigures<Number> figures{};
  figures.arena = static_cast<Number>(held);
  figures.hblks = static_cast<Number>(total.large_objects);
  figures.hblkhd = static_cast<Number>(total.large_bytes);
  figures.uordblks = static_cast<Number>(in_slabs);
  figures.fordblks = static_cast<Number>(held - std::min(held, in_slabs));
  figures.keepcost = static_cast<Number>(total.spare_bytes);
  return figures;
}

}  // namespace sticky::preload

STICKY_DEFINE(preload::MallocFigures<int>, mallinfo) {
  STICKY_PASS_ON(sticky_mallinfo, "mallinfo");
  return preload::malloc_figures<int>();
}

STICKY_DEFINE(preload::MallocFigures<size_t>, mallinfo2) {
  STICKY_PASS_ON(sticky_mallinfo2, "mallinfo2");
  return preload::malloc_figures<size_t>();
}

STICKY_DEFINE(void, malloc_stats) {
  STICKY_PASS_ON(sticky_malloc_stats, "malloc_stats");
  const heap::Statistics total = runtime::statistics_of_all_heaps();
  // As in glibc, this is no cancellation point. The labels are glibc's too, though we keep no
  // peaks.
  int before = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
  (void)fprintf(stderr,
                "Total (incl. mmap):\nsystem bytes     = %10zu\nin use bytes     = %10zu\n"
                "max mmap regions = %10zu\nmax mmap bytes   = %10zu\n",
                total.active_bytes + total.spare_bytes, total.allocated_bytes, total.large_objects,
                total.large_bytes);
  pthread_setcancelstate(before, &before);
}

STICKY_DEFINE(int, malloc_trim, size_t pad) {
  STICKY_PASS_ON(sticky_malloc_trim, "malloc_trim", pad);
  return runtime::trim_all_heaps() ? 1 : 0;
}

namespace {

constexpr int kTrimThreshold = -1;  // M_TRIM_THRESHOLD
constexpr int kMmapThreshold = -3;  // M_MMAP_THRESHOLD
constexpr int kMmapMax = -4;        // M_MMAP_MAX

// Real-time and MPI programs use two of the parameters to stop memory from going back to the
// system, and others a third to make sure that it does.
void tune(int parameter, size_t value) {
  static constinit bool never_trims = false;
  static constinit bool never_maps = false;
  if (parameter == kMmapThreshold) heap::limit_busy_sizes(std::min(value, kGiB));
  if (parameter == kTrimThreshold) store_relaxed(never_trims, value >= kGiB);
  if (parameter == kMmapMax) store_relaxed(never_maps, static_cast<int>(value) <= 0);
  heap::keep_memory(load_relaxed(never_trims) || load_relaxed(never_maps));
}

// Launchers set them for programs that they cannot change.
__attribute__((constructor(102))) void tune_by_environment() {
  const auto read = [](int parameter, const char* name) {
    if (const char* const text = os::environment(name)) tune(parameter, strtoul(text, nullptr, 0));
  };
  read(kTrimThreshold, "MALLOC_TRIM_THRESHOLD_");
  read(kMmapThreshold, "MALLOC_MMAP_THRESHOLD_");
  read(kMmapMax, "MALLOC_MMAP_MAX_");
}

}  // namespace

// The other parameters tune only libc's heap, which judges all values.
STICKY_DEFINE(int, mallopt, int parameter, int value) {
  STICKY_PASS_ON(sticky_mallopt, "mallopt", parameter, value);
  tune(parameter, static_cast<size_t>(value));
  const auto libc_mallopt = reinterpret_cast<int (*)(int, int)>(os::libc_symbol("mallopt"));
  return libc_mallopt != nullptr ? libc_mallopt(parameter, value) : 1;
}
