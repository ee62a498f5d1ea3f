// Runs behind malloc_wrapper.c, which must see every block. With an argument it makes that mistake.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <string_view>

#include "libc/expect.h"

template <typename Type>
Type* offered(const char* name) {
  return reinterpret_cast<Type*>(dlsym(RTLD_DEFAULT, name));
}

int main(int argc, char** argv) {
  const volatile long& live = *offered<long>("wrapper_live");
  const long before = live;
  char* const from_malloc = static_cast<char*>(malloc(40));
  char* const from_new = new char[40];
  void* const from_operator = operator new(40);
  void* const with_flags = offered<void*(size_t, int)>("mallocx")(40, 0);
  EXPECT(live == before + 4);

  const std::string_view mistake = argc > 1 ? argv[1] : "";
  if (mistake == "heap-overflow") memset(from_new, 1, 41);
  if (mistake == "double-free") free(from_malloc);

  offered<void(void*, size_t)>("free_sized")(from_malloc, 40);
  delete[] from_new;
  operator delete(from_operator);
  offered<void(void*, int)>("dallocx")(with_flags, 0);
  EXPECT(live == before);
}
