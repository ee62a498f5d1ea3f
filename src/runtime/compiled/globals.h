// The globals that compiled modules have put guards round. The lookups are in compiled.h.
#pragma once

#include <span>

#include "runtime/compiled/abi.h"

namespace sticky::runtime {

struct GlobalTable;

// Lays the guards of one module's globals and makes them known. Null if there are none.
GlobalTable* add_globals(std::span<const abi::Global> globals);
void remove_globals(GlobalTable& table);

// Around fork.
void lock_globals();
void unlock_globals();

}  // namespace sticky::runtime
