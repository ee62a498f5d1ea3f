#include "front.h"

#include <malloc.h>

#include <algorithm>
#include <cstdlib>

#include "os/libc.h"
#include "os/symbol_table.h"

namespace sticky::preload::front {
namespace {

heap::Request request_of(size_t size, int flags) {
  constexpr int kLogAlignmentBits = 0x3f;
  constexpr int kZeroBit = 0x40;
  return {.size = size,
          .alignment = size_t{1} << (flags & kLogAlignmentBits),
          .zeroed = (flags & kZeroBit) != 0};
}

void* allocate_with_flags(size_t size, int flags) {
  return front::allocate(request_of(size, flags));
}

void* reallocate_with_flags(void* block, size_t size, int flags) {
  const heap::Request request = request_of(size, flags);
  if (!request.zeroed && request.alignment <= heap::kMinAlignment) return realloc(block, size);
  void* const moved = front::allocate(request);
  if (moved == nullptr) return nullptr;
  os::copy_bytes(moved, block, std::min(size, malloc_usable_size(block)));
  free(block);
  return moved;
}

}  // namespace

void* allocate(const heap::Request& request) {
  const size_t size = std::max<size_t>(request.size, 1);
  if (request.alignment <= heap::kMinAlignment) {
    return request.zeroed ? calloc(1, size) : malloc(size);
  }
  const size_t whole = align_up(size, request.alignment);
  void* const block = whole >= size ? aligned_alloc(request.alignment, whole) : nullptr;
  if (block != nullptr && request.zeroed) os::set_bytes(block, 0, whole);
  return block;
}

void release(void* block) { free(block); }

void* stand_in_for(const char* name) {
  // Where the program links jemalloc we take its place, and the front may be built on these calls.
  if (os::hidden_symbol("mallocx") != nullptr) return nullptr;
  const auto is = [name](const char* other) { return os::same_name(name, other); };
  if (is("mallocx")) return reinterpret_cast<void*>(allocate_with_flags);
  if (is("rallocx")) return reinterpret_cast<void*>(reallocate_with_flags);
  // These take the block first, and may ignore the rest.
  if (is("xallocx") || is("sallocx")) return reinterpret_cast<void*>(malloc_usable_size);
  if (is("dallocx") || is("sdallocx")) return reinterpret_cast<void*>(release);
  return nullptr;
}

}  // namespace sticky::preload::front
