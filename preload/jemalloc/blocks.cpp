// mallocx and its kin. There is one heap, so the arena and cache bits of the flags mean nothing.
#include <algorithm>

#include "next.h"
#include "os/libc.h"
#include "runtime/allocate.h"

namespace sticky::jemalloc {
namespace {

constexpr int kLogAlignmentBits = 0x3f;
constexpr int kZeroBit = 0x40;
// jemalloc's largest size class, beyond which nallocx gives 0.
constexpr size_t kLargestSize = size_t{7} << 60;

// Whether xallocx has ever granted more than was asked, so that a caller may know a smaller size.
constinit bool granted_extra = false;

size_t alignment_of(int flags) { return size_t{1} << (flags & kLogAlignmentBits); }

bool wants_zeroes(int flags) { return (flags & kZeroBit) != 0; }

heap::Request request_of(size_t size, int flags) {
  return {.size = size,
          .alignment = std::max(alignment_of(flags), heap::kMinAlignment),
          .zeroed = wants_zeroes(flags)};
}

// MALLOCX_ZERO covers all that sallocx counts, which is more than the request in another's heap.
void* with_slack_zeroed(void* block, size_t used, int flags) {
  if (block == nullptr || !wants_zeroes(flags)) return block;
  const size_t usable = runtime::usable_size(block);
  if (usable > used) os::set_bytes(static_cast<char*>(block) + used, 0, usable - used);
  return block;
}

}  // namespace

extern "C" {

STICKY_EXPORT void* mallocx(size_t size, int flags) {
  STICKY_PASS_ON(mallocx, "mallocx", size, flags);
  return with_slack_zeroed(runtime::allocate(request_of(size, flags), STICKY_CALLER()), size,
                           flags);
}

STICKY_EXPORT void* rallocx(void* block, size_t size, int flags) {
  STICKY_PASS_ON(rallocx, "rallocx", block, size, flags);
  const heap::Request request = request_of(size, flags);
  void* const result = block != nullptr ? runtime::reallocate(block, request, STICKY_CALLER())
                                        : runtime::allocate(request, STICKY_CALLER());
  return with_slack_zeroed(result, request.size, flags);
}

STICKY_EXPORT size_t xallocx(void* block, size_t size, size_t extra, int flags) {
  STICKY_PASS_ON(xallocx, "xallocx", block, size, extra, flags);
  if (size > kLargestSize || address_of(block) % alignment_of(flags) != 0) {
    return runtime::usable_size(block);
  }
  const size_t most = size + std::min(extra, kLargestSize - size);
  size_t result = runtime::resize_in_place(block, most);
  if (result < size && most != size) {
    result = runtime::resize_in_place(block, size);
  }
  if (result > size) store_relaxed(granted_extra, true);
  return result;
}

STICKY_EXPORT size_t sallocx(const void* block, int flags) {
  STICKY_PASS_ON(sallocx, "sallocx", block, flags);
  return runtime::usable_size(block);
}

STICKY_EXPORT void dallocx(void* block, int flags) {
  STICKY_PASS_ON(dallocx, "dallocx", block, flags);
  runtime::release(block, {.call = "dallocx"});
}

// Any size from the one requested to the one granted is right.
STICKY_EXPORT void sdallocx(void* block, size_t size, int flags) {
  STICKY_PASS_ON(sdallocx, "sdallocx", block, size, flags);
  if (STICKY_UNLIKELY(load_relaxed(granted_extra)) && size < runtime::usable_size(block)) {
    size = runtime::kUnknownSize;
  }
  runtime::release(block, {.call = "sdallocx", .size = size});
}

// Guard bytes begin right after the requested size, so nothing is rounded up.
STICKY_EXPORT size_t nallocx(size_t size, int flags) {
  STICKY_PASS_ON(nallocx, "nallocx", size, flags);
  return size <= kLargestSize && alignment_of(flags) <= kLargestSize ? size : 0;
}

}  // extern "C"

}  // namespace sticky::jemalloc
