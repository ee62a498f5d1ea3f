// Finding names among glibc's modules, without dlsym.
#include <algorithm>
#include <array>

#include "os/libc.h"
#include "os/symbol_table.h"

namespace sticky::os {
namespace {

constexpr std::array kBasicCalls = {"malloc", "calloc", "realloc", "free", "memalign"};

void* symbol_in(const link_map* module, const char* name) {
  if (module == nullptr) return nullptr;
  const SymbolTable table(*module);
  const Elf64_Sym* const symbol = table.find(name);
  return symbol != nullptr ? table.address(*symbol) : nullptr;
}

// Searches the list from `module` on, up to and including `last`, or to its end.
void* search(const link_map* module, const link_map* last, const char* name) {
  for (; module != nullptr; module = module == last ? nullptr : module->l_next) {
    if (void* const symbol = symbol_in(module, name)) return symbol;
  }
  return nullptr;
}

// Threads that race to find it store the same value.
constinit const link_map* known_libc = nullptr;

}  // namespace

const link_map* first_module() { return _r_debug.r_map; }

const link_map* libc_module() {
  const link_map* module = load_relaxed(known_libc);
  if (module != nullptr) return module;
  // Only libc defines both: a tool may stand in for either one.
  for (module = first_module(); module != nullptr; module = module->l_next) {
    const SymbolTable table(*module);
    if (table.find("gnu_get_libc_release") != nullptr && table.find("__libc_malloc") != nullptr) {
      break;
    }
  }
  store_relaxed(known_libc, module);
  return module;
}

const link_map* own_module_before_libc() {
  const link_map* const libc = libc_module();
  for (const link_map* module = first_module(); module != libc; module = module->l_next) {
    if (module->l_ld == _DYNAMIC) return module;
  }
  return nullptr;
}

// All that stands before libc came with the program, so no thread can unload it meanwhile.
void* first_symbol(const char* name) { return search(first_module(), libc_module(), name); }

void* libc_symbol(const char* name) {
  void* symbol = unclaimed_libc_symbol(name);
  if (symbol == nullptr) symbol = symbol_in(libc_module(), name);
  for (const void* const part : next_libc.parts) {
    if (symbol == nullptr) symbol = symbol_in(static_cast<const link_map*>(part), name);
  }
  return symbol;
}

void next_libc_symbols(std::span<const char* const> names, void** found) {
  for (size_t i = 0; i < names.size(); i++) found[i] = nullptr;
  const link_map* const libc = libc_module();
  const link_map* const own = own_module_before_libc();
  for (const link_map* module = own != nullptr ? own->l_next : libc; module != libc;
       module = module->l_next) {
    const SymbolTable table(*module);
    for (size_t i = 0; i < names.size(); i++) {
      const Elf64_Sym* const symbol = found[i] == nullptr ? table.find(names[i]) : nullptr;
      if (symbol != nullptr) found[i] = table.address(*symbol);
    }
  }
  for (size_t i = 0; i < names.size(); i++) {
    if (found[i] == nullptr) found[i] = libc_symbol(names[i]);
  }
}

void* hidden_symbol(const char* name) {
  const link_map* const own = own_module_before_libc();
  return own != nullptr ? search(own->l_next, nullptr, name) : first_symbol(name);
}

void* symbol_without_us(const char* name) {
  void* const first = first_symbol(name);
  return first == symbol_in(own_module_before_libc(), name) ? hidden_symbol(name) : first;
}

const char* other_malloc() {
  bool is_before_us = true;
  for (const link_map* module = first_module(); module != nullptr; module = module->l_next) {
    const SymbolTable table(*module);
    const auto defines = [&](const char* name) { return table.find(name) != nullptr; };
    is_before_us = is_before_us && module->l_ld != _DYNAMIC;
    if (is_before_us ? std::ranges::any_of(kBasicCalls, defines)
                     : defines("__sanitizer_get_allocated_size")) {
      return module->l_name;
    }
    if (module == libc_module()) break;
  }
  return nullptr;
}

}  // namespace sticky::os
