// A pointer that is read from a freed slot is the wipe, which is no address. Following it is a
// fault that lies in none of our pages, and on x86-64 the processor does not even say where.
#pragma once

#include "report/fault.h"

namespace sticky::runtime {

// True if the instruction that faulted in `fault.context` took its address or its target from the
// wipe. `fault` is then a use after free, with the object if the load from it can be found.
bool diagnose_wiped_pointer(report::Fault& fault);

}  // namespace sticky::runtime
