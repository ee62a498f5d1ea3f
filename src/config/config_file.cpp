#include "config/config_file.h"

#include "config/file.h"

namespace sticky::config {
namespace {

using std::string_view;

struct Reading {
  void read_line(std::span<char> line) {
    Words words(line);
    if (words.at_end() || words.take_sign(';')) return;
    const bool is_section = words.take_sign('[');
    const string_view key = is_section ? "" : words.take_word();
    if (is_keyword(key, "stickymalloc-config")) {
      lines.fail(words.take_version(1, version));
    } else if (version == 0) {
      lines.fail({.cause = "the file must start with the line 'stickymalloc-config 1'"});
    } else if (view_of(line).find('\0') != string_view::npos) {
      lose_section({.cause = "a zero byte; the file must be UTF-8 text"});
    } else if (is_section) {
      read_section(words);
    } else if (words.take_sign('=')) {
      if (applies) read_setting(key, words);
    } else if (view_of(line).find(']') != string_view::npos) {
      lose_section({.cause = kNoSetting, .word = key});
    } else if (applies) {
      complain({.cause = kNoSetting, .word = key}, "; the line is ignored");
    }
  }

  void read_section(Words& words) {
    std::span<char> name;
    const char* cause = words.take_text(name, "]#");
    if (cause == nullptr && !words.take_sign(']')) cause = "the closing ] is missing";
    if (cause == nullptr && name.empty()) cause = "a section needs a name";
    if (cause == nullptr && !words.at_end()) cause = "text after the section's name";
    const string_view pattern = view_of(name);
    if (cause != nullptr) return lose_section({.cause = cause, .word = pattern});
    applies = executable == nullptr || section_matches(pattern, executable);
    source = pattern.find('*') == string_view::npos ? Source::file_for_this : Source::file_for_many;
    listener(Finding::section, lines.number(), pattern);
  }

  void read_setting(string_view key, Words& words) {
    std::span<char> value;
    const char* cause = words.take_text(value, "#");
    if (cause == nullptr && !words.at_end()) cause = "text after the closing quote";
    if (cause != nullptr) return complain({.cause = cause, .word = key}, "; the line is ignored");
    const Setting setting{.key = key, .value = view_of(value), .folder = folder_of(path)};
    os::Text<kPathCapacity + 64> text;
    if (!apply_setting(setting, source, options, text))
      return complain({.cause = text.c_str()}, "");
    text.clear();
    listener(Finding::setting, lines.number(), (text << key << '=' << setting.value).view());
  }

  // Nobody can tell which programs the settings that follow are for.
  void lose_section(const TextError& error) {
    applies = executable == nullptr;
    complain(error, "; all is ignored up to the next section");
  }

  void complain(TextError error, const char* consequence) const {
    error.line = std::max(lines.number(), 1U);
    os::Text<kPathCapacity + 384> message;
    write_error(message, path, error);
    listener(Finding::mistake, error.line, (message << consequence).view());
  }

  static constexpr const char* kNoSetting = "expected key = value, or [program]";

  Lines lines;
  const char* path;
  const char* executable;
  Listener listener;
  uint64_t version = 0;
  bool applies = true;
  Source source = Source::file_for_many;
};

}  // namespace

void apply_config(std::span<char> text, const char* path, const char* executable,
                  Listener listener) {
  Reading reading{
      .lines = Lines(text), .path = path, .executable = executable, .listener = listener};
  for (std::span<char> line; reading.lines.next(line);) reading.read_line(line);
  const TextError& error = reading.lines.error;
  if (error.cause != nullptr) reading.complain(error, "; the file is ignored from there on");
}

bool section_matches(std::string_view pattern, std::string_view executable) {
  if (pattern.find('/') == std::string_view::npos) {
    executable.remove_prefix(executable.rfind('/') + 1);
  }
  return wildcard_matches(pattern, executable);
}

bool wildcard_matches(std::string_view pattern, std::string_view text) {
  // On a mismatch the last star takes one more letter. Earlier stars never need to.
  size_t after_star = 0;
  size_t star_end = 0;
  size_t next = 0;
  for (size_t at = 0; at < text.size();) {
    if (next < pattern.size() && pattern[next] == '*') {
      after_star = ++next;
      star_end = at;
    } else if (next < pattern.size() && pattern[next] == text[at]) {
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
