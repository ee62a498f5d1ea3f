// From the options to the mode in force, its carrier and its tag plans.
#pragma once

#include "heap/heap.h"
#include "runtime/compiled/compiled.h"

namespace sticky::runtime {

// Starts the carrier and settles every option that was left open. What was asked for and
// cannot be had goes to config::do_without.
heap::Settings enter_mode(CompiledFeatures compiled, size_t own_tag_sites);

// The line for verbose=1.
void announce_mode();

}  // namespace sticky::runtime
