// Crash reporters and checkpointers write out whole mappings, and know nothing of objects.
#pragma once

#include "os/compiler.h"

namespace sticky::checked {

// For every buffer of every output call, of which `allowed` bytes are in bounds. True if it is part
// of a dump: it starts outside any object, it continues output of this thread that did, or a crash
// handler sends it.
bool follow_dump(uintptr_t pointer, size_t size, size_t allowed);

}  // namespace sticky::checked
