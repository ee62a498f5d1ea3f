// The functions of a loaded module, read from its file, since .symtab is not in memory.
#pragma once

#include <array>
#include <string_view>

#include "report/modules.h"

namespace sticky::isolate {

// Whether a rule's symbol= names this ELF symbol. It may give the symbol itself, or a C++ name
// without parameters, such as ns::Class::method. Parts that the compiler split off or specialised
// (f.cold, f.isra.0) go by the function's name.
bool names_symbol(std::string_view wanted, std::string_view symbol);

// Hashes to look names up by: if `wanted` names a symbol, its key is one of that symbol's. Those
// are for the symbol itself, and for its C++ name or else 0.
uint64_t key_of_wanted(std::string_view wanted);
std::array<uint64_t, 2> keys_of_symbol(std::string_view symbol);

// Calls `visit` for each function. False if the file is gone, or is no longer the one in memory.
bool for_each_function(const report::Module& module, const char* path,
                       void (*visit)(std::string_view name, const Elf64_Sym& symbol, void* context),
                       void* context);

}  // namespace sticky::isolate
