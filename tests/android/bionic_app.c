/* Uses what is particular to bionic. */
#include <dlfcn.h>
#include <stddef.h>

#include "libc/expect.h"

struct mallinfo {
  size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};
struct mallinfo mallinfo(void);
int mallopt(int option, int value);
void* malloc(size_t size);
void free(void* block);
void* marked_block(size_t size);

int main(int argc, char** argv) {
  enum { COUNT = 1000, SIZE = 10000 };
  static void* held[COUNT];
  if (argc > 1) free(argv);
  for (int i = 0; i < COUNT; i++) held[i] = malloc(SIZE);
  const struct mallinfo full = mallinfo();
  EXPECT(full.uordblks >= COUNT * SIZE && full.usmblks == full.uordblks + full.fordblks);
  void (*libc_free)(void*) = dlsym(dlopen("libc.so", RTLD_NOW), "free");
  for (int i = 0; i < COUNT; i++) libc_free(held[i]);
  EXPECT(mallinfo().uordblks < SIZE);
  EXPECT(mallopt(-101, 0) == 1 && mallinfo().usmblks < full.usmblks / 2);
  EXPECT(mallopt(-100, 1) == 1 && mallopt(-203, 1) == 1 && mallopt(-1, 0) == 0);
  dprintf(1, "tagging level: %d\n", mallopt(-204, 0));
  free(marked_block(100));
  return 0;
}
