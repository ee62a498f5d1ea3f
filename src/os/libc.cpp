#include "os/libc.h"

namespace sticky::os {
namespace {

template <typename Function>
bool take(Function& function, const char* name, void* (*look_up)(const char*) = libc_symbol) {
  function = reinterpret_cast<Function>(look_up(name));
  return function != nullptr;
}

}  // namespace

STICKY_SEALED Sealed<NextLibc> next_libc{};

bool MallocCalls::find(void* (*look_up)(const char*)) {
  return take(malloc, "malloc", look_up) && take(calloc, "calloc", look_up) &&
         take(memalign, "memalign", look_up) && take(realloc, "realloc", look_up) &&
         take(free, "free", look_up) && take(usable_size, "malloc_usable_size", look_up);
}

void find_libc_heap() { next_libc.heap.find(libc_symbol); }

void find_next_libc() {
  load_libc_parts();
  take(next_libc.memcpy, "memcpy");
  take(next_libc.memset, "memset");
  take(next_libc.clock_gettime, "clock_gettime");
#ifdef STICKY_LIBC_GLIBC
  take(next_libc.find_object, "_dl_find_object");
  take(next_libc.push_cleanup, "_pthread_cleanup_push");
  take(next_libc.pop_cleanup, "_pthread_cleanup_pop");
#endif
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
