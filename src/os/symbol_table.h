// Dynamic symbol tables, read where the loader mapped them. Unlike dlsym this takes no lock, never
// allocates and leaves dlerror alone, so it works in a signal handler and inside the loader.
#pragma once

#include <link.h>

#include <span>

#include "os/compiler.h"

namespace sticky::os {

constexpr uint32_t gnu_hash_of(const char* name) {
  uint32_t hash = 5381;
  for (; *name != '\0'; name++) hash = (hash * 33) + static_cast<uint8_t>(*name);
  return hash;
}

class SymbolTable {
 public:
  explicit SymbolTable(const link_map& module);

  // The default version of a symbol that this module defines, or null.
  [[nodiscard]] Elf64_Sym* find(const char* name) const { return find(name, gnu_hash_of(name)); }
  [[nodiscard]] Elf64_Sym* find(const char* name, uint32_t hash) const;
  // Runs the resolver if the symbol is an indirect function.
  [[nodiscard]] void* address(const Elf64_Sym& symbol) const;
  [[nodiscard]] const char* name(const Elf64_Sym& symbol) const {
    return strings_ + symbol.st_name;
  }
  // Undefined symbols too.
  [[nodiscard]] std::span<Elf64_Sym> all() const;
  [[nodiscard]] uintptr_t base() const { return base_; }
  [[nodiscard]] uintptr_t end_of_strings() const { return address_of(strings_) + strings_size_; }

 private:
  [[nodiscard]] bool defines(size_t index, const char* name) const;

  uintptr_t base_;
  Elf64_Sym* symbols_ = nullptr;
  const char* strings_ = nullptr;
  size_t strings_size_ = 0;
  const uint16_t* versions_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* old_hash_ = nullptr;
};

const link_map* libc_module();
// This library, if it stands before libc; else null. Only with glibc do other modules than libc
// follow it.
const link_map* own_module_before_libc();
// glibc: the program, which heads the list of modules in the order in which they are searched.
const link_map* first_module();
// glibc: what the loader would find, for a name that libc may have; or null.
void* first_symbol(const char* name);

bool same_name(const char* first, const char* second);

// What `name` meant in libc before claim_malloc_symbols; null if that has left it alone.
void* unclaimed_libc_symbol(const char* name);

}  // namespace sticky::os
