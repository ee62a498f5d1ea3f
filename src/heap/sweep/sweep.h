// sweep=1: a freed object waits until a scan of the process has found no pointer to it.
//
//   idle -> choosing -> scanning the heap -> scanning the roots -> releasing -> idle
//
// The candidates are the objects that wait when the sweep begins. They are wiped by then, so they
// hold no pointer and cannot keep each other. No thread is stopped: a large heap is swept in
// slices, which the program's own calls pay for in proportion to what they free.
#pragma once

#include "heap/roots.h"
#include "heap/sweep/outside.h"

namespace sticky::heap {

enum class Phase : uint8_t { idle, choosing, scanning_heap, scanning_roots, releasing };

struct Sweep {
  Phase phase;
  uintptr_t resume_at;  // in the fenced object at its pool's cursor
  size_t pace;          // Pages::pace() at which the next slice is due
  size_t growth;        // Spare::growth() when a sweep was last not yet due
  size_t root_cost;     // these three of the last sweep, in bytes
  size_t fenced_cost;
  size_t retained_bytes;
  size_t count;
  uint64_t busy_ms;
  Marker marker;
  Mappings mappings;
  ReaderBuffers buffers;
};
inline Sweep& sweep() { return *roots.sweep; }

// Forgets a sweep that is under way. Under its lock.
void abandon_sweep();

}  // namespace sticky::heap
