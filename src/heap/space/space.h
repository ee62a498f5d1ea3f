// What the owners of addresses and pages share. All of it is used under the page lock.
#pragma once

#include "heap/roots.h"
#include "heap/space/metadata.h"
#include "heap/space/window.h"
#include "os/lock.h"

namespace sticky::heap {

// Spare memory that has lain unused for so long goes back to the system.
constexpr uint64_t kDecayMs = 300;
// The most that goes back in one small call, which so never stalls for long.
constexpr size_t kPurgeStep = 2 * kMiB;

struct Space {
  os::Lock lock;
  bool limited;       // by `ulimit -v`, or by whatever made an allocation fail
  bool keeps_memory;  // by the program's wish
  size_t arenas;      // in use, each of which has half-used slabs of its own
  size_t growth;      // all the fresh memory that was ever taken
  size_t to_scatter;  // so many more spans start at a random place, since the process was forked
  size_t purged_bytes;
  size_t mapped_bytes;
  uintptr_t zone;    // where the heap's mappings start
  uintptr_t cursor;  // the end of the newest
  Metadata metadata;
  Window window;
  // Backs fresh addresses with what freed objects have left, for a program that keeps its memory.
  bool (*lend_pages)(const Extent& extent, os::Protection protection);

  void note_growth(size_t bytes) { store_relaxed(growth, growth + bytes); }
};

STICKY_INLINE Space& space() { return *roots.space; }

}  // namespace sticky::heap
