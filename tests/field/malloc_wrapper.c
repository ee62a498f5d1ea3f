/* A malloc that passes each call on, as a profiler's does, and counts the live blocks. With SECOND
 * it uses glibc's second names and not dlsym. With HEADER it puts that many bytes before a block.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#include "libc/expect.h"

#ifdef SECOND
void* __libc_malloc(size_t);
void* __libc_realloc(void*, size_t);
void __libc_free(void*);
#define NEXT(name) __libc_##name
#else
#define NEXT(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))
#endif

#ifdef HEADER
size_t malloc_usable_size(void* block) { return *(size_t*)((char*)block - HEADER); }
#else
#define HEADER 0
#endif

long wrapper_live;

static void* with_header(char* start, size_t size) {
  EXPECT(start != NULL);
  if (HEADER != 0) *(size_t*)start = size;
  return start + HEADER;
}

void* malloc(size_t size) {
  wrapper_live++;
  return with_header(NEXT(malloc)(size + HEADER), size);
}

void* calloc(size_t count, size_t each) { return memset(malloc(count * each), 0, count * each); }

void* realloc(void* block, size_t size) {
  if (block == NULL) return malloc(size);
  return with_header(NEXT(realloc)((char*)block - HEADER, size + HEADER), size);
}

void free(void* block) {
  if (block == NULL) return;
  wrapper_live--;
  NEXT(free)((char*)block - HEADER);
}
