// Global roots that become read-only once start-up has filled them in.
#pragma once

#include "os/memory.h"

// In front of the definition of a Sealed<T>.
#define STICKY_SEALED constinit

namespace sticky::os {

// A refusal (a sandbox, or no mapping left) loses this hardening and nothing else.
void seal_root(uintptr_t start, size_t size);
// Has the kernel refuse any later change to the pages of all roots, if it has mseal.
void make_seals_final();

// A T on pages of its own. All zero, it costs no file space.
template <typename T>
struct alignas(kMaxPageSize) Sealed : T {
  void seal() { seal_root(address_of(this), sizeof(*this)); }
};

}  // namespace sticky::os
