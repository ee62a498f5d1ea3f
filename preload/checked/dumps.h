// Crash reporters and checkpointers write out whole mappings, and know nothing of objects.
#pragma once

#include "access/range_map.h"

namespace sticky::checked {

// The last piece of this thread's dump, untagged. All zero if it has made none.
STICKY_HIDDEN inline STICKY_TLS access::Range last_piece;

// What a dump takes for a page, on any system.
constexpr size_t kPage = 4 * kKiB;

bool follow_possible_dump(uintptr_t pointer, size_t size, size_t allowed);

// For every buffer of every output call, of which `allowed` bytes are in bounds. True if it is part
// of a dump: it starts a page outside any live object, it continues output of this thread that did,
// or a crash handler sends it.
STICKY_INLINE bool follow_dump(uintptr_t pointer, size_t size, size_t allowed) {
  return STICKY_UNLIKELY(size > allowed || pointer % kPage == 0 || last_piece.end != 0) &&
         follow_possible_dump(pointer, size, allowed);
}

}  // namespace sticky::checked
