// A plugin that leaves memory behind when it is unloaded.
#include <cstddef>

extern "C" void* hold_in_plugin() {
  constexpr size_t kSize = 1 << 20;
  return new char[kSize]();
}
