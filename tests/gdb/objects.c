/* Makes objects of each kind, and stops in `look`. */
#include <stdlib.h>

char *small, *freed, *large, *large_freed, *suspect, *local, *returned;
static char global[8];

__attribute__((noinline)) void look(void) { asm volatile("" : : "r"(global) : "memory"); }

__attribute__((noinline)) char* make_suspect(void) {
  char* volatile block = malloc(77);
  return block;
}

__attribute__((noinline)) void discard(void) {
  char buffer[300];
  char* volatile escaping = buffer;
  returned = escaping;
  free(freed);
  free(large_freed);
  asm volatile("");
}

int main(void) {
  char name[40];
  local = name;
  small = malloc(21);
  freed = malloc(3000);
  large = malloc(1000001);
  large_freed = malloc(2000000);
  suspect = make_suspect();
  small[0] = 'Q';
  discard();
  look();
  local = NULL;
  return 0;
}
