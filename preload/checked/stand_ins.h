// Plain loops that do the work of libc's basic calls until those have been found.
#pragma once

#include <cstdint>

namespace sticky::checked {

// For the hash of a name that has Completion::libc. It works before the library is relocated.
void* stand_in(uint32_t name);

}  // namespace sticky::checked
