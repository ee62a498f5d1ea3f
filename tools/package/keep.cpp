// A program that allocates only through other libraries names none of our symbols, and a linker
// under --as-needed would drop us. pkg-config's flags add this object, which names one. Flags for
// the linker cannot do it: cgo refuses some, and CMake reorders the rest.
#include <stickymalloc.h>

__attribute__((used, retain)) static const auto kKeep = sticky_version;
