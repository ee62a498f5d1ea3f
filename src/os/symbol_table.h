// Dynamic symbol tables, read where the loader mapped them. Unlike dlsym this takes no lock, calls
// nothing of libc's and leaves dlerror alone, so it works in a signal handler and inside the
// loader.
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
  SymbolTable(uintptr_t base, const Elf64_Dyn* dynamic);
  explicit SymbolTable(const link_map& module) : SymbolTable(module.l_addr, module.l_ld) {}

  // The default version of a symbol that this module defines, or null.
  [[nodiscard]] Elf64_Sym* find(const char* name) const;
  [[nodiscard]] Elf64_Sym* find(const char* name, uint32_t hash) const;
  [[nodiscard]] bool defines(const char* name) const { return find(name) != nullptr; }
  // A quick test of a symbol that `other` defines. False means that this module does not.
  [[nodiscard]] bool may_define(const SymbolTable& other, const Elf64_Sym& symbol) const;
  // This one reads the whole table.
  [[nodiscard]] bool imports(const char* name) const;
  // Runs the resolver if the symbol is an indirect function.
  [[nodiscard]] void* address(const Elf64_Sym& symbol) const;
  // Null if this module does not define `name`.
  [[nodiscard]] void* address(const char* name) const;

  // Undefined symbols too.
  [[nodiscard]] std::span<Elf64_Sym> all() const;
  [[nodiscard]] const Elf64_Sym& symbol(size_t index) const { return symbols_[index]; }
  [[nodiscard]] const char* name(const Elf64_Sym& symbol) const {
    return strings_ + symbol.st_name;
  }
  [[nodiscard]] bool has_version(const Elf64_Sym& symbol) const {
    return versions_ != nullptr && versions_[&symbol - symbols_] > VER_NDX_GLOBAL;
  }
  [[nodiscard]] uintptr_t base() const { return base_; }
  [[nodiscard]] const Elf64_Dyn* dynamic() const { return dynamic_; }
  [[nodiscard]] bool is_ours() const { return dynamic_ == _DYNAMIC; }

  // The value of an entry of the dynamic section, or 0; and the same as an address.
  [[nodiscard]] uintptr_t entry(int64_t tag) const;
  template <typename T>
  [[nodiscard]] T* table(int64_t tag) const {
    return pointer_to<T>(relocated(entry(tag)));
  }

 private:
  [[nodiscard]] uintptr_t relocated(uintptr_t value) const;
  [[nodiscard]] bool is_definition(size_t index, const char* name) const;

  uintptr_t base_;
  const Elf64_Dyn* dynamic_;
  Elf64_Sym* symbols_ = nullptr;
  const char* strings_ = nullptr;
  const uint16_t* versions_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* old_hash_ = nullptr;
};

// strcmp is one of our exports, and may not be ready.
bool same_name(const char* first, const char* second);
bool name_starts_with(const char* name, const char* start);

// The rest is for glibc only.

// The program, which heads the list of modules in the order in which they are searched.
inline const link_map* first_module() { return _r_debug.r_map; }
const link_map* libc_module();
// This library, if it stands before libc; else null.
const link_map* own_module_before_libc();
// What the loader would find, for a name that libc may have; or null.
void* first_symbol(const char* name);

}  // namespace sticky::os
