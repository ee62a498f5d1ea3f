/* A C program that loads every plugin named, each in a scope of its own, and then calls them. */
#include <dlfcn.h>

#include "libc/expect.h"

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) EXPECT(dlopen(argv[i], RTLD_NOW));
  for (int i = 1; i < argc; i++) {
    _Bool (*attempt)(void) = dlsym(dlopen(argv[i], RTLD_NOW), "attempt");
    EXPECT(attempt());
  }
  return 0;
}
