// The lines of /etc/stickymalloc.conf, as docs/options.md describes them.
#pragma once

#include "config/words.h"

namespace sticky::config {

struct ConfigLine {
  // After a `lost_section`, nobody can tell which programs the settings that follow are for.
  enum class Kind : uint8_t { setting, section, mistake, lost_section };
  Kind kind;
  uint32_t number;
  std::string_view name;  // a key, or a section's pattern
  std::string_view value;
  const char* cause;  // of the last two kinds
};

class ConfigReader {
 public:
  // Values are decoded in place, and lines point into `text`.
  explicit ConfigReader(std::span<char> text) : lines_(text) {}

  // False at the end, and at a mistake that makes the rest unusable, which error() then gives.
  bool next(ConfigLine& line);
  [[nodiscard]] const TextError& error() const { return lines_.error; }

 private:
  Lines lines_;
  bool has_version_ = false;
};

// A pattern with a slash is for the whole path, and any other for its last part.
bool section_matches(std::string_view pattern, std::string_view executable);

}  // namespace sticky::config
