// What `stickymalloc triage` and `check` want counted. The counts live in a file that the command
// makes in report_dir and every process of the run maps, so they outlast a crash.
// tools/cli/stickymalloc/triage_census.py reads the same layout.
#pragma once

#include <span>

#include "os/compiler.h"

namespace sticky::report {

enum class Tally : uint8_t {
  processes,
  unguarded,  // objects that should have had guard pages, and got none
  named,      // objects that the policy isolated
  reports,
};

// Without the file, as when the options are given by hand, the counts stay in this process.
void start_census();

void count(Tally tally);
// For triage. Returns how many objects this stack has allocated.
uint64_t count_allocation(std::span<const uintptr_t> frames, size_t size);

// At exit: says how many objects went unguarded, unless a command is there to say it.
void finish_census();

}  // namespace sticky::report
