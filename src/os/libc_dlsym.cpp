// What musl and bionic share. Their loaders have heaps of their own, so dlsym never calls our
// malloc, and neither knows RTLD_DEEPBIND or takes a lock in fork under which it allocates.
#include <dlfcn.h>

#include "os/libc.h"

namespace sticky::os {
namespace {

void* look_up(void* handle, const char* name) {
  void* const symbol = dlsym(handle, name);
  // The program's next dlerror must not tell of our search.
  if (symbol == nullptr) dlerror();
  return symbol;
}

}  // namespace

void load_libc_parts() {}

void* libc_symbol(const char* name) {
  static constinit void* known_libc = nullptr;
  void* libc = load_relaxed(known_libc);
  if (libc == nullptr) {
    libc = dlopen("libc.so", RTLD_NOW | RTLD_NOLOAD);
    store_relaxed(known_libc, libc);
  }
  return look_up(libc != nullptr ? libc : RTLD_NEXT, name);
}

void* hidden_symbol(const char* name) {
  void* const next = look_up(RTLD_NEXT, name);
  return next != nullptr ? next : libc_symbol(name);
}

bool refuses_odd_alignment() { return true; }

bool is_single_threaded() { return false; }

void lock_libc_for_fork() {}

void unlock_libc_after_fork(bool /*in_child*/) {}

}  // namespace sticky::os
