// A program with a malloc of its own, which stops at any block of another heap. It gets its memory
// where its argument says: "pool", "libc" for __libc_malloc, or "next" for the next malloc.
#include <dlfcn.h>
#include <malloc.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <new>

#include "libc/expect.h"

extern "C" void* __libc_malloc(size_t);
extern "C" void __libc_free(void*);

namespace {

long live;
alignas(16) char pool[4 << 20];
size_t used;
// dlsym may allocate, so the pool serves until main has looked these up.
void* (*source_malloc)(size_t);
void (*source_free)(void*);

void* take(size_t size) {
  if (source_malloc != nullptr) return source_malloc(size);
  used += size;
  return used <= sizeof pool ? pool + used - size : nullptr;
}

void give(void* block) {
  if (block < pool || block >= pool + sizeof pool) source_free(block);
}

struct alignas(16) Header {
  size_t mark, size;
  void* start;
};
constexpr size_t kMark = 0x1badcafe;

Header& header_of(void* block) {
  Header& header = static_cast<Header*>(block)[-1];
  EXPECT(header.mark == kMark);
  return header;
}

template <typename Function>
Function* offered(const char* name, void* scope = RTLD_DEFAULT) {
  return reinterpret_cast<Function*>(dlsym(scope, name));
}

}  // namespace

extern "C" {

void* memalign(size_t alignment, size_t size) {
  void* const start = size < 1 << 20 ? take(size + sizeof(Header) + alignment) : nullptr;
  if (start == nullptr) return nullptr;
  auto* const block = reinterpret_cast<Header*>(
      (reinterpret_cast<uintptr_t>(start) + sizeof(Header) + alignment - 1) & -alignment);
  block[-1] = {kMark, size, start};
  live++;
  return block;
}
void* aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }
void* malloc(size_t size) { return memalign(16, size); }
void* calloc(size_t count, size_t each) { return memset(malloc(count * each), 0, count * each); }
size_t malloc_usable_size(void* block) { return header_of(block).size; }

void free(void* block) {
  if (block == nullptr) return;
  live--;
  give(header_of(block).start);
}

void* realloc(void* block, size_t size) {
  void* const moved = malloc(size);
  if (block != nullptr)
    memcpy(moved, block, size < header_of(block).size ? size : header_of(block).size);
  free(block);
  return moved;
}

}  // extern "C"

int main(int /*argc*/, char** argv) {
  if (strcmp(argv[1], "libc") == 0) {
    source_free = __libc_free;
    source_malloc = __libc_malloc;
  } else if (strcmp(argv[1], "next") == 0) {
    source_free = offered<void(void*)>("free", RTLD_NEXT);
    source_malloc = offered<void*(size_t)>("malloc", RTLD_NEXT);
  }
  auto* const free_sized = offered<void(void*, size_t)>("free_sized");
  auto* const mallocx = offered<void*(size_t, int)>("mallocx");
  auto* const dallocx = offered<void(void*, int)>("dallocx");
  const long before = live;

  free(reallocarray(reallocarray(nullptr, 3, 8), 300, 8));
  free(reallocarray(malloc(8), 300, 8));
  free(strdup("text"));
  const std::align_val_t wide{256};
  for (void* block :
       {operator new(40), operator new[](40), operator new(40, std::nothrow),
                                              operator new(512, wide),
                                              operator new[](512, wide, std::nothrow)}) {
    free(block);
  }
  operator delete(malloc(40));
  operator delete(malloc(40), 40);
  operator delete[](malloc(40), 40);
  operator delete(memalign(256, 512), wide);
  EXPECT(operator new(1 << 30, std::nothrow) == nullptr);
  if (free_sized != nullptr) free_sized(malloc(40), 40);
  if (mallocx != nullptr) free(mallocx(40, 0));
  if (dallocx != nullptr) dallocx(malloc(40), 0);
  EXPECT(live == before);

  if (auto* const remaining = offered<size_t(void*)>("sticky_remaining")) {
    EXPECT(source_malloc != nullptr || remaining(malloc(40)) == SIZE_MAX);
  }
  try {
    EXPECT(operator new(1 << 30) == nullptr && false);
  } catch (const std::bad_alloc&) {
    return 0;
  }
}
