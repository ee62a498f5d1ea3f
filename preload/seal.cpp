// The end of start-up: the roots become read-only. This file is linked last, so its constructor
// runs after the library's others, and its piece of the roots' section ends that on a page border.
#include "os/sealed.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker defines it
extern "C" STICKY_HIDDEN char __start_sticky_sealed[];
extern "C" STICKY_HIDDEN char end_of_sealed_roots[];

namespace sticky::preload {
namespace {

__attribute__((constructor)) void seal_roots() {
  asm(".pushsection sticky_sealed, \"aw\"\n"
      ".balign %c0\n"
      ".hidden end_of_sealed_roots\n"
      ".globl end_of_sealed_roots\n"
      "end_of_sealed_roots:\n"
      ".popsection" ::"i"(os::kMaxPageSize));
  const uintptr_t start = address_of(__start_sticky_sealed);
  os::seal_root(start, address_of(end_of_sealed_roots) - start);
}

}  // namespace
}  // namespace sticky::preload
