// Links an allocator, and mixes its own names (TAKE and GIVE) with the standard ones.
#include <malloc.h>

#include <cstdlib>
#include <initializer_list>
#include <new>

extern "C" void* TAKE(size_t size, int flags);
extern "C" void GIVE(void* block, int flags);

int main() {
  for (size_t size = 1; size < 50 << 20; size *= 11) {
    void* aligned = nullptr;
    if (posix_memalign(&aligned, 64, size) != 0) return 1;
    for (void* block : {malloc(size), calloc(size, 1), reallocarray(malloc(1), size, 2), aligned,
                        valloc(size), operator new(size)}) {
      GIVE(block, 0);
    }
    if (malloc_usable_size(TAKE(size, 0)) < size) return 1;
    free(realloc(TAKE(size, 0), 2 * size));
    operator delete(TAKE(size, 0));
  }
}
