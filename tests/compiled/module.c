/* Built with -shared by sticky-cc, and with -DHOST by a plain compiler to load that. */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef HOST
int main(int count, char** arguments) {
  for (int round = 0; round < 3 && count == 3; round++) {
    void* module = dlopen(arguments[1], RTLD_NOW);
    if (!module) return puts(dlerror()), 1;
    int (*work)(int) = (int (*)(int))dlsym(module, "work");
    if (work(atoi(arguments[2])) != 6) return 1;
    dlclose(module);
  }
  return 0;
}
#else
#ifndef FIRST
#define FIRST 0
#endif

static char counts[10];

int work(int index) {
  char local[10];
  char* volatile places[] = {counts, local, malloc(10)};
  for (int i = FIRST; i < FIRST + 3; i++) places[i % 3][index] = (char)(i % 3 + 1);
  int sum = places[0][index] + places[1][index] + places[2][index];
  free(places[2]);
  return sum;
}
#endif
