/* With -DLIBRARY, wraps calls as UCX does and counts them. Else a program that links that library:
 * the wrappers must see each of the program's calls, and none of the heap's. */
#include "pages/pages.h"

#ifdef LIBRARY
int wrapped_calls;

#define WRAP(type, name, parameters, ...) \
  type name parameters { return wrapped_calls++, (type)syscall(SYS_##name, __VA_ARGS__); }

WRAP(int, madvise, (void* start, size_t size, int advice), start, size, advice)
WRAP(int, mprotect, (void* start, size_t size, int protection), start, size, protection)
WRAP(int, mlock, (const void* start, size_t size), start, size)
WRAP(int, munmap, (void* start, size_t size), start, size)
WRAP(void*, mmap, (void* start, size_t size, int protection, int flags, int file, off_t at), start,
     size, protection, flags, file, at)
#else
extern int wrapped_calls;

#define IS_SEEN(call) \
  (wrapped_calls = 0, CHECK(call), CHECKF(wrapped_calls == 1, "missed: %s", #call))

int main(void) {
  char* own = NULL;
  IS_SEEN(own = map_pages(PAGE, PROT_READ | PROT_WRITE));
  char* const places[] = {own, whole_pages_of(malloc(20 * KB), 20 * KB).start, valloc(MB)};
  for (size_t i = 0; i < COUNT(places); i++) {
    IS_SEEN(madvise(places[i], PAGE, MADV_WILLNEED) == 0);
    IS_SEEN(mprotect(places[i], PAGE, PROT_READ | PROT_WRITE) == 0);
    if (!has_option("mode=alias")) IS_SEEN(madvise(places[i], PAGE, MADV_DONTNEED) == 0);
    IS_SEEN(mlock(places[i], PAGE) == 0);
  }
  IS_SEEN(madvise(own + 1, PAGE, MADV_NORMAL) == -1 && errno == EINVAL);
  IS_SEEN(munmap(own, PAGE) == 0);
  wrapped_calls = 0;
  free_chain(alloc_bulk(12 * MB));
  malloc_trim(0);
  CHECKF(wrapped_calls == 0, "the wrappers saw %d of the heap's calls", wrapped_calls);
}
#endif
