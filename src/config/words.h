// The lines, words, values and numbers of a policy or a configuration file, however it was saved.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace sticky::config {

inline std::string_view view_of(std::span<char> text) { return {text.data(), text.size()}; }

// Unoptimised, string_view's own starts_with needs the C++ runtime.
constexpr bool begins(std::string_view text, std::string_view prefix) {
  return text.size() >= prefix.size() && std::string_view(text.data(), prefix.size()) == prefix;
}

constexpr char lower_case(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

// `keyword` is in lower case.
constexpr bool is_keyword(std::string_view word, std::string_view keyword) {
  return std::ranges::equal(word, keyword, {}, lower_case);
}

// 16 if it is no hexadecimal digit.
constexpr unsigned digit_value(char digit) {
  return static_cast<unsigned>(
      std::min<size_t>(std::string_view("0123456789abcdef").find(lower_case(digit)), 16));
}

constexpr bool has_hex_prefix(std::string_view text) {
  return begins(text, "0x") || begins(text, "0X");
}

constexpr bool read_number(std::string_view text, uint64_t& result) {
  const unsigned base = has_hex_prefix(text) ? 16 : 10;
  if (base == 16) text.remove_prefix(2);
  result = 0;
  for (const char digit : text) {
    const unsigned value = digit_value(digit);
    if (value >= base || result > (UINT64_MAX - value) / base) return false;
    result = (result * base) + value;
  }
  return !text.empty();
}

// Text pasted from a web page has them.
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
constexpr size_t kMaxTextBytes = size_t{1} << 20;

// Shown as "FILE:LINE: CAUSE", followed by ": WORD" if there is one.
struct TextError {
  uint32_t line = 0;
  const char* cause = nullptr;  // null if all is well
  std::string_view word;
};

class Lines {
 public:
  explicit Lines(std::span<char> text) : rest_(text) {
    if (text.size() > kMaxTextBytes) {
      fail({.cause = "the file is larger than the limit of 1 MiB"});
    } else if (begins(view_of(text), "\xff\xfe") || begins(view_of(text), "\xfe\xff")) {
      fail({.cause = "the file is UTF-16; save it as UTF-8"});
    }
  }

  // False at the end, and after an error.
  bool next(std::span<char>& line) {
    if (error.cause != nullptr || rest_.empty()) return false;
    // Files that were joined have a byte order mark in the middle too.
    if (begins(view_of(rest_), "\xef\xbb\xbf")) rest_ = rest_.subspan(3);
    size_t length = 0;
    while (length < rest_.size() && rest_[length] != '\n' && rest_[length] != '\r') ++length;
    line = rest_.first(length);
    rest_ = rest_.subspan(length);
    rest_ = rest_.subspan(begins(view_of(rest_), "\r\n") ? 2 : std::min<size_t>(1, rest_.size()));
    ++number_;
    return true;
  }

  [[nodiscard]] uint32_t number() const { return number_; }

  // Ends the reading at the present line, if `mistake` is one.
  void fail(const TextError& mistake) {
    error = mistake;
    error.line = std::max(number_, 1U);
  }

  TextError error;

 private:
  std::span<char> rest_;
  uint32_t number_ = 0;
};

class Words {
 public:
  explicit Words(std::span<char> line) : rest_(line) {}

  // Whether only blanks and a comment are left.
  bool at_end() {
    skip_blanks();
    return rest_.empty() || rest_[0] == '#';
  }

  std::string_view take_word() {
    skip_blanks();
    return view_of(take_until("=#"));
  }

  bool take_sign(char sign) {
    skip_blanks();
    return take(sign);
  }

  // The rest of the line that gives a file's version.
  TextError take_version(uint64_t newest, uint64_t& version) {
    const std::string_view word = take_word();
    if (!read_number(word, version) || version == 0) {
      return {.cause = "the version must be a number from 1", .word = word};
    }
    if (version > newest) {
      return {.cause = "the file's version is newer than this stickymalloc", .word = word};
    }
    if (!at_end()) return {.cause = "text after the version", .word = take_word()};
    return {};
  }

  // These two return what is wrong, or null.

  // One word, or text in quotes.
  const char* take_value(std::span<char>& value) {
    if (at_end()) return kNoValue;
    if (take('"')) {
      const char* const cause = take_quoted(value);
      return cause == nullptr && value.empty() ? kNoValue : cause;
    }
    value = take_until("#");
    // As in "module= symbol=f", where a value was left out.
    return view_of(value).find('=') == std::string_view::npos ? nullptr : kNoValue;
  }

  // Any number of words up to one of `stops`, or text in quotes.
  const char* take_text(std::span<char>& text, std::string_view stops) {
    if (take_sign('"')) return take_quoted(text);
    text = rest_.first(0);
    for (; !take_until(stops).empty(); skip_blanks()) text = {text.data(), rest_.data()};
    return nullptr;
  }

 private:
  static constexpr const char* kNoValue = "key without a value";

  [[nodiscard]] size_t blank_length() const {
    if (begins(view_of(rest_), kNoBreakSpace)) return 2;
    return !rest_.empty() && (rest_[0] == ' ' || rest_[0] == '\t') ? 1 : 0;
  }

  void skip_blanks() {
    while (const size_t length = blank_length()) rest_ = rest_.subspan(length);
  }

  bool take(char letter) {
    if (rest_.empty() || rest_[0] != letter) return false;
    rest_ = rest_.subspan(1);
    return true;
  }

  std::span<char> take_until(std::string_view stops) {
    const std::span<char> start = rest_;
    while (!rest_.empty() && blank_length() == 0 &&
           stops.find(rest_[0]) == std::string_view::npos) {
      rest_ = rest_.subspan(1);
    }
    return start.first(start.size() - rest_.size());
  }

  const char* take_quoted(std::span<char>& value) {
    value = rest_;
    size_t length = 0;
    while (!take('"')) {
      if (rest_.empty()) return "the closing quote is missing";
      if (!take_letter(value[length++])) return R"(the only escapes are \\, \" and \x01 to \xff)";
    }
    value = value.first(length);
    return nullptr;
  }

  // One letter of a quoted value. `letter` may be the very byte that is being read.
  bool take_letter(char& letter) {
    const bool escaped = take('\\');
    if (rest_.empty()) return false;
    if (escaped && take('x')) {
      if (rest_.size() < 2 || digit_value(rest_[0]) > 15 || digit_value(rest_[1]) > 15)
        return false;
      letter = static_cast<char>((digit_value(rest_[0]) * 16) + digit_value(rest_[1]));
      rest_ = rest_.subspan(2);
      return letter != '\0';
    }
    letter = rest_[0];
    rest_ = rest_.subspan(1);
    return !escaped || letter == '\\' || letter == '"';
  }

  std::span<char> rest_;
};

}  // namespace sticky::config
