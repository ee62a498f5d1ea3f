// __libc_malloc and its kin, which programs call to get past a malloc of their own. They belong to
// the heap that they would belong to in glibc: the one behind any such wrapper.
#include <malloc.h>

#include "define.h"
#include "next.h"

// Where the heap is ours, nothing stands before our malloc, realloc and the rest, so these tail
// calls lead there.

// NOLINTBEGIN(bugprone-reserved-identifier)

STICKY_DEFINE(void*, __libc_malloc, size_t size) {
  STICKY_PASS_ON(malloc, "__libc_malloc", size);
  return malloc(size);
}

STICKY_DEFINE(void*, __libc_calloc, size_t count, size_t each) {
  STICKY_PASS_ON(calloc, "__libc_calloc", count, each);
  return calloc(count, each);
}

STICKY_DEFINE(void*, __libc_realloc, void* pointer, size_t size) {
  STICKY_PASS_ON(realloc, "__libc_realloc", pointer, size);
  return realloc(pointer, size);
}

STICKY_DEFINE(void, __libc_free, void* pointer) {
  STICKY_PASS_ON(free, "__libc_free", pointer);
  free(pointer);
}

STICKY_DEFINE(void*, __libc_memalign, size_t alignment, size_t size) {
  STICKY_PASS_ON(memalign, "__libc_memalign", alignment, size);
  return memalign(alignment, size);
}

STICKY_DEFINE(void*, __libc_valloc, size_t size) {
  STICKY_PASS_ON(valloc, "__libc_valloc", size);
  return valloc(size);
}

STICKY_DEFINE(void*, __libc_pvalloc, size_t size) {
  STICKY_PASS_ON(pvalloc, "__libc_pvalloc", size);
  return pvalloc(size);
}

// NOLINTEND(bugprone-reserved-identifier)
