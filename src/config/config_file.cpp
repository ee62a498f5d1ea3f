#include "config/config_file.h"

namespace sticky::config {
namespace {

using Kind = ConfigLine::Kind;

constexpr const char* kNoVersion = "the file must start with the line 'stickymalloc-config 1'";

// What follows the opening bracket.
ConfigLine read_section(Words& words) {
  std::span<char> pattern;
  const char* cause = words.take_text(pattern, "]#");
  if (cause == nullptr && !words.take_sign(']')) cause = "the closing ] is missing";
  if (cause == nullptr && pattern.empty()) cause = "a section needs a name";
  if (cause == nullptr && !words.at_end()) cause = "text after the section's name";
  return {.kind = cause == nullptr ? Kind::section : Kind::lost_section,
          .name = view_of(pattern),
          .cause = cause};
}

ConfigLine read_setting(std::string_view key, Words& words, bool has_bracket) {
  if (!words.take_sign('=')) {
    return {.kind = has_bracket ? Kind::lost_section : Kind::mistake,
            .name = key,
            .cause = "expected key = value, or [program]"};
  }
  std::span<char> value;
  const char* cause = words.take_text(value, "#");
  if (cause == nullptr && !words.at_end()) cause = "text after the closing quote";
  return {.kind = cause == nullptr ? Kind::setting : Kind::mistake,
          .name = key,
          .value = view_of(value),
          .cause = cause};
}

}  // namespace

bool ConfigReader::next(ConfigLine& line) {
  for (std::span<char> text; lines_.next(text);) {
    Words words(text);
    if (words.at_end() || words.take_sign(';')) continue;
    if (view_of(text).find('\0') != std::string_view::npos) {
      line = {.kind = Kind::lost_section, .cause = "a zero byte; the file must be UTF-8 text"};
    } else if (words.take_sign('[')) {
      line = read_section(words);
    } else if (const auto key = words.take_word(); is_keyword(key, "stickymalloc-config")) {
      uint64_t version = 0;
      lines_.fail(words.take_version(1, version));
      has_version_ = true;
      continue;
    } else {
      line = read_setting(key, words, view_of(text).find(']') != std::string_view::npos);
    }
    line.number = lines_.number();
    if (has_version_) return true;
    lines_.fail({.cause = kNoVersion});
  }
  return false;
}

bool section_matches(std::string_view pattern, std::string_view executable) {
  if (pattern.find('/') == std::string_view::npos) {
    executable.remove_prefix(executable.rfind('/') + 1);
  }
  // On a mismatch the last star takes one more letter. Earlier stars never need to.
  size_t after_star = 0;
  size_t star_end = 0;
  size_t next = 0;
  for (size_t at = 0; at < executable.size();) {
    if (next < pattern.size() && pattern[next] == '*') {
      after_star = ++next;
      star_end = at;
    } else if (next < pattern.size() && pattern[next] == executable[at]) {
      next++;
      at++;
    } else if (after_star != 0) {
      next = after_star;
      at = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', next) == std::string_view::npos;
}

}  // namespace sticky::config
