// A library that replaces the basic operators new and delete. With USER, a program that links it.
#include <cstdlib>
#include <cstring>
#include <new>

#include "libc/expect.h"

extern long live;

#ifdef USER
int main(int argc, char** /*argv*/) {
  char* volatile const many = new char[40];
  long* volatile const one = new (std::nothrow) long;
  EXPECT(live == 3);
  if (argc > 1) memset(many, 1, 41);
  delete one;
  delete[] many;
  EXPECT(live == 1);
}
#else
long live;

void* operator new(size_t size) {
  live++;
  return static_cast<char*>(malloc(size + 16)) + 16;
}

void operator delete(void* block) noexcept {
  live--;
  free(static_cast<char*>(block) - 16);
}

int* made_early = new int;
#endif
