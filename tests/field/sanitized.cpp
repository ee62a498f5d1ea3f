// Makes the mistake that its argument names. Only a sanitizer's wrapper of the call can see it.
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <string_view>

#ifdef OWN_DEFAULTS
extern "C" const char* __asan_default_options() { return "exitcode=9"; }
#endif

int main(int argc, char** argv) {
  const std::string_view call = argc > 1 ? argv[1] : "";
  char local[8];
  memset(local, 'x', sizeof local);
  char* volatile const block = new char[8];
  if (call == "memcpy") memcpy(block, argv[0], 7 + argc);
  if (call == "strcpy") strcpy(block, argv[0]);
  if (call == "strlen") return static_cast<int>(strlen(local));
  if (call == "write") return static_cast<int>(write(1, block, 7 + argc));
  if (call == "free") free(block);
  delete[] block;
}
