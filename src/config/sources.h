// Where this process's options come from, and what becomes of those that cannot be had.
#pragma once

#include "config/options.h"

namespace sticky::config {

// Fills `options` from the defaults, the program's own (or null), the configuration file and the
// environment. Never calls malloc.
void read_options(const char* program_defaults);

// For a mode or policy that cannot be had. Ends the process, unless the setting came from a part of
// the configuration file that is not for this program alone: then says so, and returns.
void do_without(Source source, std::string_view why,
                const char* consequence = "this program has the default protection");

// Once the options are final: marks them for `stickymalloc doctor`, and seals their paths.
void seal_options(bool has_other_malloc);

}  // namespace sticky::config
