// Global roots that become read-only once start-up has filled them in.
#pragma once

#include "os/memory.h"

// In front of the definition of a Sealed<T>. All roots share the pages of one section, which
// preload/seal.cpp closes after the library's other constructors.
#define STICKY_SEALED __attribute__((section("sticky_sealed"))) constinit

namespace sticky::os {

// Makes pages read-only. A refusal (a sandbox, or no mapping left) loses this hardening and nothing
// else.
void seal_root(uintptr_t start, size_t size);
// From now on seal_root has the kernel refuse any later change to its pages, if it has mseal.
void make_seals_final();

// A T that nothing may write to after start-up.
template <typename T>
struct Sealed : T {};

}  // namespace sticky::os
