#include "os/symbol_table.h"

#include <sys/auxv.h>
#if defined(__aarch64__)
#include <sys/ifunc.h>
#endif

namespace sticky::os {
namespace {

constexpr uint16_t kHiddenVersion = 0x8000;

// DT_GNU_HASH: four words, a Bloom filter, the buckets, and a word for each hashed symbol whose
// lowest bit ends a chain.
struct GnuHash {
  explicit GnuHash(const uint32_t* table)
      : buckets(table + 4 + (2 * table[2]), table[0]),
        first_symbol(table[1]),
        words(buckets.data() + buckets.size() - first_symbol) {}

  std::span<const uint32_t> buckets;
  uint32_t first_symbol;
  const uint32_t* words;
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

SymbolTable::SymbolTable(const link_map& module) : base_(module.l_addr) {
  for (const Elf64_Dyn* entry = module.l_ld; entry != nullptr && entry->d_tag != DT_NULL; entry++) {
    // The loader relocates these entries only where the section is writable. gVisor links its
    // vDSO in the kernel's half of the addresses, hence the sign.
    const uintptr_t value = entry->d_un.d_ptr;
    const uintptr_t address =
        static_cast<intptr_t>(value) < static_cast<intptr_t>(base_) ? value + base_ : value;
    if (entry->d_tag == DT_SYMTAB) symbols_ = pointer_to<Elf64_Sym>(address);
    if (entry->d_tag == DT_STRTAB) strings_ = pointer_to<char>(address);
    if (entry->d_tag == DT_STRSZ) strings_size_ = value;
    if (entry->d_tag == DT_VERSYM) versions_ = pointer_to<uint16_t>(address);
    if (entry->d_tag == DT_GNU_HASH) gnu_hash_ = pointer_to<uint32_t>(address);
    if (entry->d_tag == DT_HASH) old_hash_ = pointer_to<uint32_t>(address);
  }
}

bool SymbolTable::defines(size_t index, const char* wanted) const {
  return symbols_[index].st_shndx != SHN_UNDEF &&
         (versions_ == nullptr || (versions_[index] & kHiddenVersion) == 0) &&
         same_name(name(symbols_[index]), wanted);
}

Elf64_Sym* SymbolTable::find(const char* name, uint32_t hash) const {
  if (gnu_hash_ == nullptr) {
    for (size_t index = all().size(); index-- > 0;) {
      if (defines(index, name)) return &symbols_[index];
    }
    return nullptr;
  }
  const GnuHash table(gnu_hash_);
  if (table.buckets.empty()) return nullptr;
  for (uint32_t index = table.buckets[hash % table.buckets.size()]; index != 0; index++) {
    if ((table.words[index] | 1) == (hash | 1) && defines(index, name)) return &symbols_[index];
    if ((table.words[index] & 1) != 0) break;
  }
  return nullptr;
}

void* SymbolTable::address(const Elf64_Sym& symbol) const {
  const uintptr_t value = base_ + symbol.st_value;
  return ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC ? run_resolver(value) : pointer_to(value);
}

std::span<Elf64_Sym> SymbolTable::all() const {
  if (gnu_hash_ == nullptr) return {symbols_, old_hash_ != nullptr ? old_hash_[1] : 0};
  const GnuHash table(gnu_hash_);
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

}  // namespace sticky::os
