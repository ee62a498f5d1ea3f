// The configuration file, as docs/options.md describes it.
#pragma once

#include "config/options.h"

namespace sticky::config {

constexpr const char* kSystemFile = "/etc/stickymalloc.conf";

// `text` is a section's pattern, "key=value" for a setting that was applied, or a complaint.
enum class Finding : uint8_t { section, setting, mistake };
using Listener = void (*)(Finding finding, uint32_t line, std::string_view text);

// Applies to `options` what the file's `text` sets for `executable`, or for any program if that is
// null. Values are decoded in place.
void apply_config(std::span<char> text, const char* path, const char* executable,
                  Listener listener);

// A pattern with a slash is for the whole path, and any other for its last part.
bool section_matches(std::string_view pattern, std::string_view executable);
// A star stands for any letters.
bool wildcard_matches(std::string_view pattern, std::string_view text);

}  // namespace sticky::config
