#include "os/symbol_table.h"

#include <sys/auxv.h>
#if defined(__aarch64__)
#include <sys/ifunc.h>
#endif

namespace sticky::os {
namespace {

constexpr uint16_t kHiddenVersion = 0x8000;

// DT_HASH: the number of buckets, the number of symbols, the buckets, and each symbol's successor.
struct OldHash {
  explicit OldHash(const uint32_t* table)
      : buckets(table + 2, table[0]), next(buckets.data() + buckets.size(), table[1]) {}

  static uint32_t of(const char* name) {
    uint32_t hash = 0;
    for (; *name != '\0'; name++) {
      hash = (hash << 4) + static_cast<uint8_t>(*name);
      hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
    }
    return hash;
  }

  std::span<const uint32_t> buckets;
  std::span<const uint32_t> next;
};

void* run_resolver(uintptr_t resolver) {
#if defined(__aarch64__)
  const __ifunc_arg_t features{sizeof features, getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
  return reinterpret_cast<void* (*)(uint64_t, const __ifunc_arg_t*)>(resolver)(
      features._hwcap | _IFUNC_ARG_HWCAP, &features);
#else
  return reinterpret_cast<void* (*)()>(resolver)();
#endif
}

}  // namespace

SymbolTable::GnuHash::GnuHash(const uint32_t* table)
    : filter(reinterpret_cast<const uint64_t*>(table + 4), table[2]),
      buckets(table + 4 + (2 * filter.size()), table[0]),
      first_symbol(table[1]),
      filter_shift(table[3]),
      words(buckets.data() + buckets.size() - first_symbol) {}

SymbolTable::SymbolTable(uintptr_t base, const Elf64_Dyn* dynamic)
    : base_(base), dynamic_(dynamic) {
  for (; dynamic != nullptr && dynamic->d_tag != DT_NULL; dynamic++) {
    const uintptr_t value = dynamic->d_un.d_ptr;
    switch (dynamic->d_tag) {
      case DT_SYMTAB:
        symbols_ = pointer_to<Elf64_Sym>(relocated(value));
        break;
      case DT_STRTAB:
        strings_ = pointer_to<char>(relocated(value));
        break;
      case DT_VERSYM:
        versions_ = pointer_to<uint16_t>(relocated(value));
        break;
      case DT_GNU_HASH:
        gnu_hash_ = GnuHash(pointer_to<uint32_t>(relocated(value)));
        break;
      case DT_HASH:
        old_hash_ = pointer_to<uint32_t>(relocated(value));
        break;
      default:
        break;
    }
  }
}

// The loader relocates the dynamic section only where that is writable. gVisor links its vDSO in
// the kernel's half of the addresses, hence the sign.
uintptr_t SymbolTable::relocated(uintptr_t value) const {
  return static_cast<intptr_t>(value) < static_cast<intptr_t>(base_) ? value + base_ : value;
}

uintptr_t SymbolTable::entry(int64_t tag) const {
  for (const Elf64_Dyn* each = dynamic_; each != nullptr && each->d_tag != DT_NULL; each++) {
    if (each->d_tag == tag) return each->d_un.d_val;
  }
  return 0;
}

bool SymbolTable::is_definition(size_t index, const char* wanted) const {
  return symbols_[index].st_shndx != SHN_UNDEF &&
         (versions_ == nullptr || (versions_[index] & kHiddenVersion) == 0) &&
         same_name(name(symbols_[index]), wanted);
}

Elf64_Sym* SymbolTable::find(const char* name) const { return find(name, gnu_hash_of(name)); }

Elf64_Sym* SymbolTable::search(const char* name, uint32_t hash) const {
  if (const GnuHash& table = gnu_hash_; table.exists()) {
    for (uint32_t i = table.buckets[hash % table.buckets.size()]; i != 0; i++) {
      if ((table.words[i] | 1) == (hash | 1) && is_definition(i, name)) return &symbols_[i];
      if ((table.words[i] & 1) != 0) break;
    }
  } else if (old_hash_ != nullptr && old_hash_[0] != 0) {
    const OldHash table(old_hash_);
    const uint32_t first = table.buckets[OldHash::of(name) % table.buckets.size()];
    for (uint32_t i = first; i != 0; i = table.next[i]) {
      if (is_definition(i, name)) return &symbols_[i];
    }
  }
  return nullptr;
}

bool SymbolTable::imports(const char* wanted) const {
  for (const Elf64_Sym& symbol : all()) {
    if (symbol.st_shndx == SHN_UNDEF && same_name(name(symbol), wanted)) return true;
  }
  return false;
}

void* SymbolTable::address(const Elf64_Sym& symbol) const {
  const uintptr_t value = base_ + symbol.st_value;
  return ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC ? run_resolver(value) : pointer_to(value);
}

void* SymbolTable::address(const char* name) const {
  const Elf64_Sym* const symbol = find(name);
  return symbol != nullptr ? address(*symbol) : nullptr;
}

std::span<Elf64_Sym> SymbolTable::all() const {
  if (!gnu_hash_.exists()) return {symbols_, old_hash_ != nullptr ? old_hash_[1] : 0};
  const GnuHash& table = gnu_hash_;
  uint32_t last = 0;
  for (const uint32_t first_of_chain : table.buckets) {
    if (first_of_chain > last) last = first_of_chain;
  }
  if (last == 0) return {symbols_, table.first_symbol};
  while ((table.words[last] & 1) == 0) last++;
  return {symbols_, last + 1};
}

bool same_name(const char* first, const char* second) {
  for (; *first == *second; first++, second++) {
    if (*first == '\0') return true;
  }
  return false;
}

bool name_starts_with(const char* name, const char* start) {
  for (; *start != '\0'; name++, start++) {
    if (*name != *start) return false;
  }
  return true;
}

}  // namespace sticky::os
