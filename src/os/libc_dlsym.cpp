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

Dl_info module_at(const void* address) {
  Dl_info module{};
  dladdr(address, &module);
  return module;
}

bool is_ours(const void* address) {
  return module_at(address).dli_fbase == module_at(&next_libc).dli_fbase;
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

void next_libc_symbols(std::span<const char* const> names, void** found) {
  for (const char* const name : names) {
    void* const next = hidden_symbol(name);
    *found++ = next != nullptr ? next : libc_symbol(name);
  }
}

void* hidden_symbol(const char* name) { return look_up(RTLD_NEXT, name); }

void* symbol_without_us(const char* name) {
  void* const first = look_up(RTLD_DEFAULT, name);
  return is_ours(first) ? hidden_symbol(name) : first;
}

// The address of malloc itself may be that of a program's stub for it.
const char* other_malloc() {
  const void* const first = look_up(RTLD_DEFAULT, "malloc_usable_size");
  return is_ours(first) ? nullptr : module_at(first).dli_fname;
}

void claim_malloc_symbols(bool /*cxx_runtime_too*/) {}

const char* split_heap_note() { return nullptr; }

bool refuses_odd_alignment() { return true; }

bool is_single_threaded() { return false; }

void lock_libc_for_fork() {}

void unlock_libc_after_fork(bool /*in_child*/) {}

}  // namespace sticky::os
