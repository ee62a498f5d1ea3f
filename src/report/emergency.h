// Memory for a call of malloc that is made while the heap is being started, as by the loader.
#pragma once

#include "os/compiler.h"

namespace sticky::report {

// Zeroed memory, or null.
void* emergency_allocate(size_t size, size_t alignment);
// The size of a block from emergency_allocate, or SIZE_MAX for any other pointer.
size_t emergency_size(const void* block);

}  // namespace sticky::report
