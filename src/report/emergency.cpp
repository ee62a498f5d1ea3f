#include "report/emergency.h"

#include <algorithm>

#include "os/memory.h"

namespace sticky::report {
namespace {

constexpr size_t kArenaSize = kMiB;
// Each block's size is kept just in front of it.
constexpr size_t kHeaderSize = 16;

// Only the one thread that is starting the library allocates.
constinit uintptr_t arena = 0;
constinit size_t used = 0;

}  // namespace

void* emergency_allocate(size_t size, size_t alignment) {
  if (arena == 0) store_relaxed(arena, address_of(os::map_metadata(kArenaSize)));
  if (arena == 0 || size > kArenaSize || alignment > kArenaSize) return nullptr;
  const uintptr_t block = align_up(arena + used + kHeaderSize, std::max(alignment, kHeaderSize));
  if (block + size >= arena + kArenaSize) return nullptr;
  used = block + size - arena;
  *pointer_to<size_t>(block - kHeaderSize) = size;
  return pointer_to(block);
}

size_t emergency_size(const void* block) {
  const uintptr_t start = load_relaxed(arena);
  const uintptr_t address = address_of(block);
  if (start == 0 || address < start + kHeaderSize || address >= start + kArenaSize) return SIZE_MAX;
  return *pointer_to<size_t>(address - kHeaderSize);
}

}  // namespace sticky::report
