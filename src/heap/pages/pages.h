// What the owners of addresses and pages share. All of it is used under the page lock.
#pragma once

#include "heap/map/metadata.h"
#include "heap/pages/addresses.h"
#include "heap/pages/backing.h"
#include "heap/pages/spare.h"
#include "heap/pages/window.h"

namespace sticky::heap {

struct Pages {
  Lock lock;
  Lock sweep_lock;
  bool keeps_memory;      // by the program's wish, so that no address may lose its page
  bool has_kept_memory;   // since the last trim, so that free addresses may have pages
  bool is_forked;         // the kernel joins no new mapping to one that a child has inherited
  bool placed_by_kernel;  // some addresses lie where the kernel would fill any hole at once
  size_t arenas;          // in use, each of which has half-used slabs of its own
  size_t to_scatter;  // so many more slabs start at a random place, since the process was forked
  size_t purged_bytes;
  size_t mapped_bytes;
  uintptr_t cursor;  // where the next claim begins
  // These need no lock. The last two are values of pace().
  size_t waiting_bytes;  // for a sweep
  size_t waited_bytes;   // all that ever did
  size_t sweep_is_due_at;
  size_t sweep_is_late_at;
  Spare spare;
  Metadata metadata;
  Window window;
  Addresses joined_commons;
  Addresses window_commons;

  void count_waiting(size_t bytes) {
    add_relaxed(waiting_bytes, bytes);
    add_relaxed(waited_bytes, bytes);
  }
  // Rises with what makes a sweep pressing: memory that is freed, and fresh memory taken for lack
  // of it.
  [[nodiscard]] size_t pace() const { return load_relaxed(waited_bytes) + (spare.growth() / 4); }
};

STICKY_INLINE Pages& pages() { return *roots.pages; }
inline bool keeps_memory() { return load_relaxed(pages().keeps_memory); }

// What joined plots and chunks are cut from, or those in the window.
inline Addresses& commons(Ground ground) {
  return ground == Ground::window ? pages().window_commons : pages().joined_commons;
}

}  // namespace sticky::heap
