#include "config/options.h"

#include <algorithm>
#include <array>
#include <span>

#include "config/words.h"

namespace sticky::config {

STICKY_SEALED os::Sealed<Options> options{};

namespace {

using std::string_view;

// A sample costs about as much as 300 ordinary allocations.
constexpr uint32_t kDefaultSample = 100000;

// The words of a choice, in the order of its enum.
constexpr string_view kModes[] = {"auto", "redzone", "mte", "alias", "targeted", "off"};
constexpr string_view kHardenings[] = {"default", "strict"};
constexpr string_view kCompiled[] = {"auto", "bounds", "tags"};
constexpr string_view kMteChecks[] = {"cpu", "sync", "async"};
constexpr string_view kOnErrors[] = {"abort", "log"};
constexpr string_view kTriages[] = {"off", "overflow", "underflow", "exact", "count"};
constexpr string_view kSampleSides[] = {"mixed", "rear", "front"};
// Bit N of the option is word N.
constexpr string_view kOutputs[] = {"stderr", "syslog"};
// Odd places are true.
constexpr string_view kBooleans[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};

enum class Type : uint8_t { boolean, choice, list, number, path };

struct Option {
  string_view key;
  Type type;
  size_t offset;
  std::span<const string_view> words = {};
  uint32_t highest = 0;
};

constexpr Option kOptions[] = {
    {"mode", Type::choice, offsetof(Options, mode), kModes},
    {"hardening", Type::choice, offsetof(Options, hardening), kHardenings},
    {"neighbours", Type::number, offsetof(Options, neighbours), {}, 15},
    {"neighbors", Type::number, offsetof(Options, neighbours), {}, 15},
    {"compiled", Type::choice, offsetof(Options, compiled), kCompiled},
    {"mte_check", Type::choice, offsetof(Options, mte_check), kMteChecks},
    {"libc_checks", Type::boolean, offsetof(Options, libc_checks), kBooleans},
    {"watch_registers", Type::boolean, offsetof(Options, watch_registers), kBooleans},
    {"allocator_mismatch", Type::boolean, offsetof(Options, allocator_mismatch), kBooleans},
    {"huge_pages", Type::boolean, offsetof(Options, huge_pages), kBooleans},
    {"exit_check", Type::boolean, offsetof(Options, exit_check), kBooleans},
    {"sample", Type::number, offsetof(Options, sample), {}, 2000000000},
    {"sample_side", Type::choice, offsetof(Options, sample_side), kSampleSides},
    {"sweep", Type::boolean, offsetof(Options, sweep), kBooleans},
    {"leaks", Type::boolean, offsetof(Options, leaks), kBooleans},
    {"track", Type::boolean, offsetof(Options, track), kBooleans},
    {"isolated_tags", Type::number, offsetof(Options, isolated_tags), {}, 13},
    {"triage", Type::choice, offsetof(Options, triage), kTriages},
    {"on_error", Type::choice, offsetof(Options, on_error), kOnErrors},
    {"report_to", Type::list, offsetof(Options, report_to), kOutputs},
    {"exit_code", Type::number, offsetof(Options, exit_code), {}, 255},
    {"symbolize", Type::boolean, offsetof(Options, symbolize), kBooleans},
    {"crash_handlers", Type::boolean, offsetof(Options, crash_handlers), kBooleans},
    {"stats", Type::boolean, offsetof(Options, stats), kBooleans},
    {"verbose", Type::boolean, offsetof(Options, verbose), kBooleans},
    {"policy", Type::path, offsetof(Options, policy)},
    {"report_dir", Type::path, offsetof(Options, report_dir)},
    {"profile", Type::path, offsetof(Options, profile)},
};

// Paths come last in Options, and need no bit.
constexpr uint64_t bit_for(size_t offset) { return offset < 64 ? uint64_t{1} << offset : 0; }

bool is_blank(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

string_view trimmed(string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// A key or value in lower case and without blanks, cut to a length that no valid one reaches.
class Word {
 public:
  static constexpr size_t kLongest = 40;

  explicit Word(string_view typed) {
    for (; !typed.empty(); typed.remove_prefix(begins(typed, kNoBreakSpace) ? 2 : 1)) {
      const char letter = typed[0];
      if (is_blank(letter) || begins(typed, kNoBreakSpace)) continue;
      const bool printable = letter > ' ' && letter != '\x7f';
      text_ << (printable ? lower_case(letter) : '?');
    }
  }
  [[nodiscard]] string_view view() const { return text_.view(); }

  // Levenshtein's distance.
  [[nodiscard]] size_t distance_to(string_view valid) const {
    std::array<size_t, kLongest + 1> row{};
    const string_view word = view();
    for (size_t i = 0; i <= word.size(); i++) row[i] = i;
    for (const char letter : valid) {
      size_t diagonal = row[0]++;
      for (size_t i = 1; i <= word.size(); i++) {
        const size_t replaced = diagonal + (word[i - 1] == letter ? 0 : 1);
        diagonal = row[i];
        row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
      }
    }
    return row[word.size()];
  }

 private:
  os::Text<kLongest + 1> text_;
};

// Each setter returns false and says why if it cannot use the value.

bool set_word(const Option& option, const Word& value, char* field, os::TextWriter& why) {
  const auto nearest = std::ranges::min_element(
      option.words, {}, [&](string_view word) { return value.distance_to(word); });
  if (*nearest != value.view()) {
    why << "did you mean '" << *nearest << "'?";
    return false;
  }
  const auto place = nearest - option.words.begin();
  *field = static_cast<char>(option.type == Type::boolean ? place % 2 : place);
  return true;
}

bool set_list(const Option& option, string_view text, char* field, os::TextWriter& why) {
  unsigned bits = 0;
  do {
    const string_view item(text.data(), std::min(text.find(','), text.size()));
    text.remove_prefix(std::min(item.size() + 1, text.size()));
    char place = 0;
    if (!set_word(option, Word(item), &place, why)) return false;
    bits |= 1U << place;
  } while (!text.empty());
  *field = static_cast<char>(bits);
  return true;
}

bool set_number(const Option& option, const Word& value, char* field, os::TextWriter& why) {
  const string_view text = value.view();
  if (option.offset == offsetof(Options, exit_code) && (text == "none" || text == "off")) {
    *reinterpret_cast<uint32_t*>(field) = kUnset;
    return true;
  }
  uint64_t number = 0;
  size_t digits = 0;
  for (; digits < text.size() && text[digits] >= '0' && text[digits] <= '9'; digits++) {
    number = std::min<uint64_t>((number * 10) + (text[digits] - '0'), UINT32_MAX);
  }
  const bool means_zero = text == "off" || text == "no" || text == "false";
  const bool means_one = text == "on" || text == "yes" || text == "true";
  if (means_one) number = 1;
  if (!means_zero && !means_one &&
      (digits == 0 || digits < text.size() || number > option.highest)) {
    why << "it takes a whole number from 0 to " << option.highest << ", and the nearest is "
        << std::min<uint64_t>(number, option.highest);
    return false;
  }
  *reinterpret_cast<uint32_t*>(field) = static_cast<uint32_t>(number);
  return true;
}

bool is_escaped_colon(string_view text, size_t at) {
  return text[at] == '\\' && at + 1 < text.size() && text[at + 1] == ':';
}

bool set_path(string_view value, string_view folder, char* field, os::TextWriter& why) {
  if (value.empty() || value[0] == '/') folder = {};
  if (folder.size() + value.size() >= kPathCapacity) {
    why << "a path may have at most " << kPathCapacity - 1 << " bytes";
    return false;
  }
  os::TextWriter path(field, kPathCapacity);
  path << folder;
  for (size_t i = 0; i < value.size(); i++) {
    if (!is_escaped_colon(value, i)) path << value[i];
  }
  return true;
}

const Option& nearest_option(const Word& key) {
  const Option* const same = std::ranges::find(kOptions, key.view(), &Option::key);
  if (same != std::end(kOptions)) return *same;
  return *std::ranges::min_element(kOptions, {},
                                   [&](const Option& each) { return key.distance_to(each.key); });
}

// False if the setting is a policy that cannot be used.
bool apply(string_view text, Options& result, void (*complain)(string_view)) {
  const size_t equals = std::min(text.find('='), text.size());
  Setting setting{.key = {text.data(), equals}, .has_value = equals != text.size()};
  text.remove_prefix(std::min(equals + 1, text.size()));
  setting.value = trimmed(text);
  os::Text<256> why;
  if (apply_setting(setting, Source::process, result, why)) return true;
  complain(why.view());
  return !setting.has_value || Word(setting.key).view() != "policy";
}

}  // namespace

bool apply_setting(const Setting& setting, Source source, Options& result, os::TextWriter& why) {
  const Word key(setting.key);
  const Word value(setting.value);
  const Option& option = nearest_option(key);
  if (option.key != key.view()) {
    why << "unknown option '" << key.view() << "' is ignored; did you mean '" << option.key << "'?";
    return false;
  }

  why << "bad value '" << value.view() << "' for option '" << option.key << "' is ignored; ";
  char* const field = reinterpret_cast<char*>(&result) + option.offset;
  bool taken = false;
  if (!setting.has_value) {
    why << "write " << option.key << '=' << (option.words.empty() ? "VALUE" : option.words[1]);
  } else if (option.type == Type::path) {
    taken = set_path(setting.value, setting.folder, field, why);
  } else if (option.type == Type::number) {
    taken = set_number(option, value, field, why);
  } else if (option.type == Type::list) {
    taken = set_list(option, value.view(), field, why);
  } else {
    taken = set_word(option, value, field, why);
  }
  if (!taken) return false;
  result.given |= bit_for(option.offset);
  if (option.offset == offsetof(Options, mode)) result.mode_source = source;
  if (option.offset == offsetof(Options, compiled)) result.compiled_source = source;
  if (option.offset == offsetof(Options, policy)) result.policy_source = source;
  return true;
}

void write_options(os::TextWriter& out, const Options& values) {
  for (const Option& option : kOptions) {
    const char* const field = reinterpret_cast<const char*>(&values) + option.offset;
    const uint32_t number = option.type == Type::number ? *reinterpret_cast<const uint32_t*>(field)
                                                        : static_cast<uint8_t>(*field);
    if (number == kUnset || (option.type == Type::path && number == 0)) continue;
    out << option.key << '=';
    if (option.type == Type::path) {
      out << field;
    } else if (option.type == Type::number) {
      out << number;
    } else if (option.type == Type::list) {
      for (size_t i = 0; i < option.words.size(); i++) {
        if ((number >> i) % 2 != 0) out << option.words[i] << (number >> i > 1 ? "," : "");
      }
    } else {
      out << option.words[number];
    }
    out << '\0';
  }
}

void set_defaults(Options& result) {
  result = Options{};
  result.libc_checks = true;
  result.watch_registers = true;
  result.huge_pages = true;
  result.report_to = kToStderr;
  result.exit_code = kUnset;
  result.neighbours = kUnset;
  result.isolated_tags = kUnset;
  result.sample = kDefaultSample;
}

bool parse_options(string_view text, Options& result, void (*complain)(string_view)) {
  bool usable = true;
  while (!text.empty()) {
    size_t end = 0;
    while (end < text.size() && text[end] != ':') end += is_escaped_colon(text, end) ? 2 : 1;
    const string_view setting = trimmed(string_view(text.data(), end));
    if (!setting.empty() && !apply(setting, result, complain)) usable = false;
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return usable;
}

void apply_hardening(Options& result) {
  if (result.leaks) result.track = true;
  if (!result.strict()) return;
  const auto is_open = [&](size_t offset) { return (result.given & bit_for(offset)) == 0; };
  if (is_open(offsetof(Options, mte_check))) result.mte_check = MteCheck::sync;
  if (is_open(offsetof(Options, exit_check))) result.exit_check = true;
}

const char* name_of(Mode mode) { return kModes[static_cast<size_t>(mode)].data(); }

}  // namespace sticky::config
