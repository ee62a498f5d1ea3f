/* Allocates and frees one object after another, in laps that a trace of instructions can tell. */
#include <stdlib.h>

__attribute__((weak)) void* array_new(size_t size) __asm__("_Znam");
__attribute__((weak)) void array_delete(void* object) __asm__("_ZdaPv");

__attribute__((noinline)) void lap(void) { __asm__ volatile("" ::: "memory"); }

static void pairs(void* (*make)(size_t), void (*end)(void*)) {
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < 1000; i++) end(make(64));
    lap();
  }
}

int main(void) {
  pairs(malloc, free);
  pairs(array_new, array_delete);
  return 0;
}
