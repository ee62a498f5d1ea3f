/* usage: program [heap|stack|sized|global|isolated|loop|shared]
 * With no argument it is correct. With one it writes just past that kind of object. */
#include <setjmp.h>
#include <stdlib.h>
#include <stickymalloc.h>
#include <string.h>

#define APART __attribute__((noinline))

char table[16];
static jmp_buf back;
static const char* mistake = "";

APART static long last(const char* kind) { return strcmp(mistake, kind) == 0 ? 16 : 15; }
APART void poke(volatile char* object, long at) { object[at] = 1; }

APART void fill(volatile char* object, long end) {
#pragma nounroll
  for (long i = 0; i <= end; i++) object[i] = 1;
}

APART static void leave_by_longjmp(long size) {
  char fixed[16], isolated[16], sized[size];
  poke(fixed, last("stack"));
  poke(isolated, last("isolated"));
  poke(sized, last("sized"));
  longjmp(back, 1);
}

int main(int count, char** words) {
  if (count > 1) mistake = words[1];
  char* heap = malloc(16);
  poke(heap, last("heap"));
  fill(heap, last("loop"));
  poke(table, last("global"));
  if (setjmp(back) == 0) leave_by_longjmp(last("none") + 1);
  if (last("shared") == 16 && sticky_share(heap, 16) == 0 && sticky_compartment_enter(1) == 0)
    poke(heap, 0);
  free(heap);
  return 0;
}
