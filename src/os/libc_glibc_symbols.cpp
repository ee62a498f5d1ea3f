// Finding names among glibc's modules, without dlsym and without the loader's lock.
#include "os/libc.h"
#include "os/symbol_table.h"

namespace sticky::os {
namespace {

void* symbol_in(const link_map* module, const char* name) {
  return module != nullptr ? SymbolTable(*module).address(name) : nullptr;
}

const link_map* libc_module() {
  // Threads that race to find it store the same value.
  static constinit const link_map* known = nullptr;
  const link_map* module = load_relaxed(known);
  if (module != nullptr) return module;
  // Only libc defines both: a tool may stand in for either one.
  for (module = _r_debug.r_map; module != nullptr; module = module->l_next) {
    const SymbolTable table(*module);
    if (table.defines("gnu_get_libc_release") && table.defines("__libc_malloc")) break;
  }
  store_relaxed(known, module);
  return module;
}

}  // namespace

// All that stands before libc came with the program, so no thread can unload it meanwhile.
void* first_symbol(const char* name) {
  for (const link_map* module = _r_debug.r_map;; module = module->l_next) {
    void* const symbol = symbol_in(module, name);
    if (symbol != nullptr || module == libc_module()) return symbol;
  }
}

void* libc_symbol(const char* name) {
  void* symbol = symbol_in(libc_module(), name);
  for (const void* const part : next_libc.parts) {
    if (symbol == nullptr) symbol = symbol_in(static_cast<const link_map*>(part), name);
  }
  return symbol;
}

void* hidden_symbol(const char* name) {
  // The search starts here, or at libc if that comes earlier.
  const link_map* module = _r_debug.r_map;
  while (module->l_ld != _DYNAMIC && module != libc_module()) module = module->l_next;
  for (; module != nullptr; module = module->l_next) {
    void* const symbol = module->l_ld != _DYNAMIC ? symbol_in(module, name) : nullptr;
    if (symbol != nullptr) return symbol;
  }
  return nullptr;
}

}  // namespace sticky::os
