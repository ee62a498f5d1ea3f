/* Frees blocks of glibc's own heap or, if asked, something that is in no heap. */
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "expect.h"

void* __libc_malloc(size_t);
extern void* (*early_malloc)(size_t);

static void* use_libc_blocks(void* unused) {
  for (size_t size = 1; size < 50 << 20; size *= 7) {
    char* block = memset(early_malloc(size), 'x', size);
    EXPECT(malloc_usable_size(block) >= size);
    block = realloc(block, 2 * size);
    EXPECT(block[size - 1] == 'x');
    free(block);
  }
  void* const first = early_malloc(200);
  free(first);
  EXPECT(early_malloc(200) == first);
  return unused;
}

/* Gives the memory the look of a live chunk. */
static void* imitation(size_t* words) {
  words[1] = words[5] = 32 | 1;
  return words + 2;
}

int main(int argc, char** argv) {
  static _Alignas(16) size_t global[8];
  _Alignas(16) size_t local[8];
#define IS(name) (argc == 2 && strcmp(argv[1], name) == 0)
  if (IS("global")) free(imitation(global));
  if (IS("stack")) free(imitation(local));
  if (IS("mapping"))
    free(imitation(mmap(NULL, 64, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
  if (IS("wild")) free((void*)(uintptr_t)0x10000000010);
  if (IS("tiny")) free((void*)(uintptr_t)16);
  if (IS("interior")) free((char*)memset(__libc_malloc(100), 0, 100) + 32);
  pthread_t thread;
  use_libc_blocks(NULL);
  EXPECT(pthread_create(&thread, NULL, use_libc_blocks, NULL) == 0 &&
         pthread_join(thread, NULL) == 0);
  return 0;
}
