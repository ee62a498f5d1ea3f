// What sticky-cc needs to know about a clang command line.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "../settings.h"

namespace sticky::plugin {

using Words = std::vector<std::string>;

struct CommandLine {
  Words for_clang;  // all of it but our own options
  std::optional<uint32_t> features;
  std::string policy;
  Words ignore_lists;  // ours and ASan's
  DebugInfo debug_info = DebugInfo::none;
  std::string target;  // empty for this machine
  Words library_folders;
  bool links = false;  // into a program or a shared library
  bool only_preprocesses = false;
  bool is_static = false;
  std::string rival_sanitizer;  // one that has a heap or a stack of its own
};

// Throws std::runtime_error if one of our options is wrong.
CommandLine read_command_line(const Words& words);

}  // namespace sticky::plugin
