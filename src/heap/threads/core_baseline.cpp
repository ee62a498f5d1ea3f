// The calls for any CPU.
#include "heap/threads/calls.h"

namespace sticky::heap {

Core baseline_core() { return core_for_settings<16>(); }

}  // namespace sticky::heap
