// The malloc family, with glibc's answers to odd arguments. Each call jumps to the entry point
// that start-up has chosen, and names the general call that is to be made if that gives up.
#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>

#include "define.h"
#include "front.h"
#include "heap/lookup.h"
#include "next.h"
#include "os/libc.h"
#include "runtime/allocate.h"
#include "runtime/routes.h"

namespace sticky::preload {
namespace {

using runtime::routes;

STICKY_COLD void* refuse(int error) {
  errno = error;
  return nullptr;
}

void* slow_malloc(size_t size, uintptr_t caller) {
  STICKY_PASS_ON(malloc, "malloc", size);
  return runtime::allocate({.size = size}, STICKY_SITE(caller));
}

void* slow_calloc(size_t size, uintptr_t caller) {
  STICKY_PASS_ON(calloc, "calloc", 1, size);
  return runtime::allocate({.size = size, .zeroed = true}, STICKY_SITE(caller));
}

void slow_free(void* pointer, size_t /*size*/) {
  if (heap::span_at(address_of(pointer)) == nullptr) STICKY_PASS_ON(free, "free", pointer);
  runtime::release(pointer, {});
}

void* slow_realloc(void* pointer, size_t size, uintptr_t caller) {
  if (heap::span_at(address_of(pointer)) == nullptr)
    STICKY_PASS_ON(realloc, "realloc", pointer, size);
  if (size != 0) return runtime::reallocate(pointer, {.size = size}, STICKY_SITE(caller));
  routes.release(pointer, 0, slow_free);
  return nullptr;
}

// Any alignment is rounded up to a power of two.
void* allocate_aligned(size_t alignment, size_t size, uintptr_t caller) {
  if (alignment <= heap::kMinAlignment) return routes.allocate(size, caller, slow_malloc);
  if (alignment > (SIZE_MAX / 2) + 1) return refuse(EINVAL);
  return runtime::allocate({.size = size, .alignment = std::bit_ceil(alignment)}, caller);
}

}  // namespace
}  // namespace sticky::preload

using namespace sticky;
using namespace sticky::preload;

STICKY_DEFINE(void*, malloc, size_t size) {
  return routes.allocate(size, STICKY_CALLER(), slow_malloc);
}

STICKY_DEFINE(void, free, void* pointer) { routes.release(pointer, 0, slow_free); }

STICKY_DEFINE(void*, calloc, size_t count, size_t each) {
  size_t size = 0;
  if (__builtin_mul_overflow(count, each, &size)) return refuse(ENOMEM);
  return routes.allocate_zeroed(size, STICKY_CALLER(), slow_calloc);
}

STICKY_DEFINE(void*, realloc, void* pointer, size_t size) {
  if (pointer == nullptr) return routes.allocate(size, STICKY_CALLER(), slow_malloc);
  return size == 0 ? slow_realloc(pointer, 0, STICKY_CALLER())
                   : routes.reallocate(pointer, size, STICKY_CALLER(), slow_realloc);
}

// Programs linked before glibc 2.26 may still call it.
STICKY_DEFINE(void, cfree, void* pointer) { free(pointer); }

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
  const heap::Span* const span = heap::span_at(address_of(pointer));
  const size_t bytes =
      span != nullptr && span->slot_bytes != 0 ? heap::remaining_if_simple(address_of(pointer)) : 0;
  if (STICKY_LIKELY(bytes != 0)) return bytes;
  if (span == nullptr) STICKY_PASS_ON(sticky_malloc_usable_size, "malloc_usable_size", pointer);
  return runtime::usable_size(pointer);
}

STICKY_DEFINE(void, free_sized, void* pointer, size_t size) {
  if (STICKY_UNLIKELY(front::exists())) return front::release(pointer);
  routes.release_sized(pointer, size, [](void* block, size_t claimed) {
    runtime::release(block, {.call = "free_sized", .size = claimed});
  });
}

STICKY_DEFINE(void, free_aligned_sized, void* pointer, size_t /*alignment*/, size_t size) {
  if (STICKY_UNLIKELY(front::exists())) return front::release(pointer);
  runtime::release(pointer, {.call = "free_aligned_sized", .size = size});
}

#ifdef STICKY_LIBC_GLIBC
// __libc_malloc and its kin, which programs call to get past a malloc of their own. So each goes on
// to our function, under an alias that no other definition can replace.
#define STICKY_SECOND_NAME(result, name, arguments, ...)                                 \
  extern "C" STICKY_HIDDEN result own_##name(__VA_ARGS__) __attribute__((alias(#name))); \
  STICKY_DEFINE(result, __libc_##name, __VA_ARGS__) {                                    \
    auto* const other = Next("__libc_" #name).in_other_heap<result(__VA_ARGS__)>();      \
    return other != nullptr ? other arguments : own_##name arguments;                    \
  }

// NOLINTBEGIN(bugprone-reserved-identifier)
STICKY_SECOND_NAME(void*, malloc, (size), size_t size)
STICKY_SECOND_NAME(void*, calloc, (count, each), size_t count, size_t each)
STICKY_SECOND_NAME(void*, realloc, (pointer, size), void* pointer, size_t size)
STICKY_SECOND_NAME(void, free, (pointer), void* pointer)
STICKY_SECOND_NAME(void*, memalign, (alignment, size), size_t alignment, size_t size)
STICKY_SECOND_NAME(void*, valloc, (size), size_t size)
STICKY_SECOND_NAME(void*, pvalloc, (size), size_t size)
// NOLINTEND(bugprone-reserved-identifier)
#endif
