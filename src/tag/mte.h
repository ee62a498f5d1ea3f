// Arm's Memory Tagging Extension. All of its instructions are in mte.cpp; on other CPUs
// is_available() is false and nothing else may be called.
#pragma once

#include "config/options.h"

namespace sticky::tag::mte {

bool is_available();

// Switches tag checks on for this thread and those it starts, unless the process already has.
[[nodiscard]] bool enable(config::MteCheck wanted);

// Gives the granules of [pointer, pointer + size) the pointer's own tag.
void store_tags(uintptr_t pointer, size_t size);
// The tag of the granule at `address`.
unsigned load_tag(uintptr_t address);
// How many granules store_tags has tagged so far, if the option `stats` is on.
uint64_t granules_tagged();

// Switches this thread's tag checks off (PSTATE.TCO) or on again.
void suspend_checks();
void resume_checks();

}  // namespace sticky::tag::mte
