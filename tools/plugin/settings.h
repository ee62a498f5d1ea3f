// What sticky-cc asks of the plugin. It passes each setting as an -mllvm option.
#pragma once

#include <string>
#include <vector>

#include "runtime/compiled/abi.h"

namespace sticky::plugin {

namespace abi = runtime::abi;

// Variables take their names from debug information, so sticky-cc always has clang make it.
enum class DebugInfo : uint8_t { none, lines, full };

struct Settings {
  uint32_t features = 0;                          // abi::Feature
  DebugInfo wanted_debug_info = DebugInfo::full;  // the rest is dropped once it has been read
  std::string policy;
  std::vector<std::string> ignore_lists;

  [[nodiscard]] bool has(uint32_t any_of) const { return (features & any_of) != 0; }
  // Tag checks leave the last bytes of a granule to the guard bytes.
  [[nodiscard]] bool checks_guards() const { return has(abi::kBounds | abi::kTags); }
  [[nodiscard]] bool checks_tags() const { return has(abi::kTags | abi::kTemporal); }
  // Then one check serves a whole object, wherever an access to it lands.
  [[nodiscard]] bool checks_only_age() const { return has(abi::kTemporal) && !has(abi::kTags); }
};

}  // namespace sticky::plugin
