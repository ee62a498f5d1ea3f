// What musl and bionic share. Their loaders have heaps of their own, so dlsym never calls our
// malloc, and neither knows RTLD_DEEPBIND or takes a lock in fork under which it allocates.
#include <dlfcn.h>

#include "os/libc.h"
#include "os/symbol_table.h"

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

// Neither loader shows its own list.
link_map describe_module_at(const void* address) {
  const uintptr_t start = address_of(module_at(address).dli_fbase);
  const auto& header = *pointer_to<const Elf64_Ehdr>(start);
  uintptr_t lowest = UINTPTR_MAX;
  uintptr_t dynamic = 0;
  for (const Elf64_Phdr& segment :
       std::span(pointer_to<const Elf64_Phdr>(start + header.e_phoff), header.e_phnum)) {
    if (segment.p_type == PT_LOAD && segment.p_vaddr < lowest) lowest = segment.p_vaddr;
    if (segment.p_type == PT_DYNAMIC) dynamic = segment.p_vaddr;
  }
  return {.l_addr = start - lowest, .l_ld = pointer_to<Elf64_Dyn>(start - lowest + dynamic)};
}

constinit link_map own_and_libc[2] = {};

}  // namespace

const link_map* libc_module() { return &own_and_libc[1]; }

// Start-up calls this once, and only if the heap is ours.
const link_map* own_module_before_libc() {
  own_and_libc[0] = describe_module_at(&next_libc);
  own_and_libc[1] = describe_module_at(libc_symbol("malloc"));
  own_and_libc[0].l_next = &own_and_libc[1];
  return own_and_libc;
}

void load_libc_parts() {}

void* libc_symbol(const char* name) {
  if (void* const original = unclaimed_libc_symbol(name)) return original;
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

bool refuses_odd_alignment() { return true; }

bool is_single_threaded() { return false; }

void lock_libc_for_fork() {}

void unlock_libc_after_fork(bool /*in_child*/) {}

}  // namespace sticky::os
