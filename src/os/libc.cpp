#include "os/libc.h"

namespace sticky::os {

STICKY_SEALED Sealed<NextLibc> next_libc{};

void find_next_libc() {
  const auto find = []<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(libc_symbol(name));
  };
  load_libc_parts();
  find(next_libc.memcpy, "memcpy");
  find(next_libc.memset, "memset");
  find(next_libc.clock_gettime, "clock_gettime");
#ifdef STICKY_LIBC_GLIBC
  find(next_libc.find_object, "_dl_find_object");
  find(next_libc.push_cleanup, "_pthread_cleanup_push");
  find(next_libc.pop_cleanup, "_pthread_cleanup_pop");
#endif
  next_libc.seal();
}

// The loops are volatile so that the compiler cannot turn them back into the calls they replace.

void copy_bytes(void* to, const void* from, size_t size) {
  if (STICKY_LIKELY(next_libc.memcpy != nullptr)) {
    next_libc.memcpy(to, from, size);
    return;
  }
  for (size_t i = 0; i < size; i++) {
    static_cast<volatile char*>(to)[i] = static_cast<const char*>(from)[i];
  }
}

void set_bytes(void* to, uint8_t value, size_t size) {
  if (STICKY_LIKELY(next_libc.memset != nullptr)) {
    next_libc.memset(to, value, size);
    return;
  }
  for (size_t i = 0; i < size; i++) static_cast<volatile uint8_t*>(to)[i] = value;
}

}  // namespace sticky::os
