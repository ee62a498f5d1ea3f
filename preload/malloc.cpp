// The malloc family, with glibc's answers to odd arguments.
#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>

#include "define.h"
#include "entry.h"
#include "heap/lookup.h"
#include "next.h"
#include "os/libc.h"
#include "runtime/shortcut.h"

namespace sticky::preload {
namespace {

using runtime::Site;

STICKY_NOINLINE void* general_malloc(size_t size, Site site) {
  return runtime::allocate({.size = size}, site);
}

STICKY_NOINLINE void general_free(void* pointer) { runtime::release(pointer, {}); }

STICKY_INLINE void* allocate(size_t size, Site site) {
  void* const object = runtime::try_allocate(size, site);
  return STICKY_LIKELY(object != nullptr) ? object : general_malloc(size, site);
}

STICKY_COLD void* refuse(int error) {
  errno = error;
  return nullptr;
}

// Any alignment is rounded up to a power of two.
void* allocate_aligned(size_t alignment, size_t size, uintptr_t caller) {
  if (alignment <= heap::kMinAlignment) return allocate(size, caller);
  if (alignment > (SIZE_MAX / 2) + 1) return refuse(EINVAL);
  return runtime::allocate({.size = size, .alignment = std::bit_ceil(alignment)}, caller);
}

}  // namespace

void* slow_malloc(size_t size, uintptr_t caller) {
  heap::this_thread.countdown++;
  STICKY_PASS_ON(malloc, "malloc", size);
  return allocate(size, STICKY_SITE(caller));
}

void slow_free(void* pointer, size_t size) {
  if (heap::span_at(address_of(pointer)) == nullptr) STICKY_PASS_ON(free, "free", pointer);
  if (!runtime::try_release(pointer, size)) general_free(pointer);
}

void* slow_calloc(size_t count, size_t each, uintptr_t caller) {
  STICKY_PASS_ON(calloc, "calloc", count, each);
  size_t size = 0;
  if (__builtin_mul_overflow(count, each, &size)) return refuse(ENOMEM);
  void* const object =
      size < heap::kLargestSmallSlot ? runtime::try_allocate(size, STICKY_SITE(caller)) : nullptr;
  if (object == nullptr)
    return runtime::allocate({.size = size, .zeroed = true}, STICKY_SITE(caller));
  os::set_bytes(object, 0, size);
  return object;
}

void* slow_realloc(void* pointer, size_t size, uintptr_t caller) {
  if (heap::span_at(address_of(pointer)) == nullptr)
    STICKY_PASS_ON(realloc, "realloc", pointer, size);
  if (size == 0) {
    slow_free(pointer, runtime::kUnknownSize);
    return nullptr;
  }
  void* const object = runtime::try_reallocate(pointer, size, STICKY_SITE(caller));
  return object != nullptr ? object
                           : runtime::reallocate(pointer, {.size = size}, STICKY_SITE(caller));
}

}  // namespace sticky::preload

using namespace sticky;
using namespace sticky::preload;

// Programs linked before glibc 2.26 may still call it.
STICKY_DEFINE(void, cfree, void* pointer) { general_free(pointer); }

STICKY_DEFINE(void*, reallocarray, void* pointer, size_t count, size_t each) {
  size_t size = 0;
  if (__builtin_mul_overflow(count, each, &size)) return refuse(ENOMEM);
  // Whichever the program resolves. As a tail call, it leaves the program as the caller.
  return realloc(pointer, size);
}

STICKY_DEFINE(int, posix_memalign, void** result, size_t alignment, size_t size) {
  STICKY_PASS_ON(sticky_posix_memalign, "posix_memalign", result, alignment, size);
  if (alignment < sizeof(void*) || !std::has_single_bit(alignment)) return EINVAL;
  void* const object = allocate_aligned(alignment, size, STICKY_CALLER());
  if (object == nullptr) return ENOMEM;
  *result = object;
  return 0;
}

STICKY_DEFINE(void*, aligned_alloc, size_t alignment, size_t size) {
  STICKY_PASS_ON(sticky_aligned_alloc, "aligned_alloc", alignment, size);
  if (!std::has_single_bit(alignment) && os::refuses_odd_alignment()) return refuse(EINVAL);
  return allocate_aligned(alignment, size, STICKY_CALLER());
}

STICKY_DEFINE(void*, memalign, size_t alignment, size_t size) {
  STICKY_PASS_ON(sticky_memalign, "memalign", alignment, size);
  return allocate_aligned(alignment, size, STICKY_CALLER());
}

STICKY_DEFINE(void*, valloc, size_t size) {
  STICKY_PASS_ON(sticky_valloc, "valloc", size);
  return allocate_aligned(os::page_size(), size, STICKY_CALLER());
}

STICKY_DEFINE(void*, pvalloc, size_t size) {
  STICKY_PASS_ON(sticky_pvalloc, "pvalloc", size);
  const size_t whole_pages = align_up(size, os::page_size());
  if (whole_pages < size) return refuse(ENOMEM);
  return allocate_aligned(os::page_size(), whole_pages, STICKY_CALLER());
}

STICKY_DEFINE(size_t, malloc_usable_size, const void* pointer) {
  // Redis asks at every malloc and free.
  const size_t bytes = heap::remaining_if_simple(address_of(pointer));
  if (STICKY_LIKELY(bytes != 0 && bytes != heap::kNotOurs)) return bytes;
  if (bytes == heap::kNotOurs)
    STICKY_PASS_ON(sticky_malloc_usable_size, "malloc_usable_size", pointer);
  return runtime::usable_size(pointer);
}

STICKY_DEFINE(void, free_sized, void* pointer, size_t size) {
  if (!runtime::try_release(pointer, size))
    runtime::release(pointer, {.call = "free_sized", .size = size});
}

STICKY_DEFINE(void, free_aligned_sized, void* pointer, size_t /*alignment*/, size_t size) {
  runtime::release(pointer, {.call = "free_aligned_sized", .size = size});
}
