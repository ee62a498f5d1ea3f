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
  [[nodiscard]] Elf64_Sym* find(const char* name, uint32_t hash) const {
    return gnu_hash_.may_hold(hash) ? search(name, hash) : nullptr;
  }
  [[nodiscard]] bool defines(const char* name) const { return find(name) != nullptr; }
  // A quick test of a symbol that `other` defines. False means that this module does not.
  [[nodiscard]] bool may_define(const SymbolTable& other, const Elf64_Sym& symbol) const {
    return !other.gnu_hash_.exists() ||
           gnu_hash_.may_hold(other.gnu_hash_.words[&symbol - other.symbols_]);
  }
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
  // DT_GNU_HASH: four words, a Bloom filter, the buckets, and for each hashed symbol its hash,
  // whose lowest bit is replaced by one that ends a chain.
  struct GnuHash {
    GnuHash() = default;
    explicit GnuHash(const uint32_t* table);

    [[nodiscard]] bool exists() const { return !buckets.empty(); }
    // The lowest bit of `hash` need not be known.
    [[nodiscard]] STICKY_INLINE bool may_hold(uint32_t hash) const {
      if (!exists()) return true;
      const uint64_t bits = filter[(hash / 64) & (filter.size() - 1)];
      return ((bits >> (hash & 62)) & 3) != 0 && ((bits >> ((hash >> filter_shift) & 62)) & 3) != 0;
    }

    std::span<const uint64_t> filter;
    std::span<const uint32_t> buckets;
    uint32_t first_symbol = 0;
    uint32_t filter_shift = 0;
    const uint32_t* words = nullptr;
  };

  [[nodiscard]] Elf64_Sym* search(const char* name, uint32_t hash) const;
  [[nodiscard]] uintptr_t relocated(uintptr_t value) const;
  [[nodiscard]] bool is_definition(size_t index, const char* name) const;

  uintptr_t base_;
  const Elf64_Dyn* dynamic_;
  Elf64_Sym* symbols_ = nullptr;
  const char* strings_ = nullptr;
  const uint16_t* versions_ = nullptr;
  GnuHash gnu_hash_;
  const uint32_t* old_hash_ = nullptr;
};

// strcmp is one of our exports, and may not be ready.
bool same_name(const char* first, const char* second);
bool name_starts_with(const char* name, const char* start);

// glibc: what the loader would find, for a name that libc may have; or null.
void* first_symbol(const char* name);

}  // namespace sticky::os
