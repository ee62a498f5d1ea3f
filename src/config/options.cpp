#include "config/options.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "config/words.h"

namespace sticky::config {

STICKY_SEALED os::Sealed<Options> options{};

namespace {

using std::string_view;
using enum Option::Type;

// A sample costs about as much as 300 ordinary allocations.
constexpr uint32_t kDefaultSample = 100000;
// Odd places are true.
constexpr string_view kBooleans = "0 1 false true no yes off on";

constexpr Option kOptions[] = {
    {"mode", choice, offsetof(Options, mode), "auto redzone mte alias targeted off"},
    {"hardening", choice, offsetof(Options, hardening), "default strict"},
    {"neighbours", number, offsetof(Options, neighbours), "", 15},
    {"neighbors", number, offsetof(Options, neighbours), "", 15},
    {"compiled", choice, offsetof(Options, compiled), "auto bounds tags"},
    {"mte_check", choice, offsetof(Options, mte_check), "cpu sync async"},
    {"libc_checks", boolean, offsetof(Options, libc_checks)},
    {"watch_registers", boolean, offsetof(Options, watch_registers)},
    {"allocator_mismatch", boolean, offsetof(Options, allocator_mismatch)},
    {"huge_pages", boolean, offsetof(Options, huge_pages)},
    {"exit_check", boolean, offsetof(Options, exit_check)},
    {"sample", number, offsetof(Options, sample), "", 2000000000},
    {"sample_side", choice, offsetof(Options, sample_side), "mixed rear front"},
    {"sweep", boolean, offsetof(Options, sweep)},
    {"leaks", boolean, offsetof(Options, leaks)},
    {"track", boolean, offsetof(Options, track)},
    {"isolated_tags", number, offsetof(Options, isolated_tags), "", 13},
    {"triage", choice, offsetof(Options, triage), "off overflow underflow exact count"},
    {"on_error", choice, offsetof(Options, on_error), "abort log"},
    {"report_to", list, offsetof(Options, report_to), "stderr syslog dir"},
    // The words of a number mean kUnset.
    {"exit_code", number, offsetof(Options, exit_code), "none off", 255},
    {"symbolize", boolean, offsetof(Options, symbolize)},
    {"crash_handlers", boolean, offsetof(Options, crash_handlers)},
    {"stats", boolean, offsetof(Options, stats)},
    {"verbose", boolean, offsetof(Options, verbose)},
    {"policy", path, offsetof(Options, policy)},
    {"report_dir", path, offsetof(Options, report_dir)},
    {"profile", path, offsetof(Options, profile)},
};
static_assert(offsetof(Options, given) <= 64, "`given` has a bit for each offset");

bool is_blank(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

string_view trimmed(string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

bool is_escaped_colon(string_view text, size_t at) {
  return text[at] == '\\' && at + 1 < text.size() && text[at + 1] == ':';
}

// Takes the first item, and the separator after it, off `text`.
string_view take_item(string_view& text, char separator) {
  size_t end = 0;
  while (end < text.size() && text[end] != separator) end += is_escaped_colon(text, end) ? 2 : 1;
  const string_view item(text.data(), end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return item;
}

// A key or value in lower case and without blanks, cut to a length that no valid one reaches.
class Word : public os::Text<41> {
 public:
  explicit Word(string_view typed) {
    for (; !typed.empty(); typed.remove_prefix(begins(typed, kNoBreakSpace) ? 2 : 1)) {
      if (is_blank(typed[0]) || begins(typed, kNoBreakSpace)) continue;
      *this << (typed[0] > ' ' && typed[0] != '\x7f' ? lower_case(typed[0]) : '?');
    }
  }

  // Its place among `words`, or -1.
  [[nodiscard]] int place_in(string_view words) const {
    for (int place = 0; !words.empty(); place++) {
      if (take_item(words, ' ') == view()) return place;
    }
    return -1;
  }

  // Names the one of `words` that is the fewest edits away.
  void suggest(string_view words, os::TextWriter& out) const {
    string_view nearest;
    for (size_t least = SIZE_MAX; !words.empty();) {
      const string_view word = take_item(words, ' ');
      if (const size_t distance = distance_to(word); distance < least) {
        least = distance;
        nearest = word;
      }
    }
    out << "did you mean '" << nearest << "'?";
  }

 private:
  // Levenshtein's.
  [[nodiscard]] size_t distance_to(string_view valid) const {
    std::array<size_t, 41> row{};
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : valid) {
      size_t diagonal = row[0]++;
      for (size_t i = 1; i <= view().size(); i++) {
        const size_t replaced = diagonal + (view()[i - 1] == letter ? 0 : 1);
        diagonal = row[i];
        row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
      }
    }
    return row[view().size()];
  }
};

// Each setter returns false and says why if it cannot use the value.

bool set_words(const Option& option, string_view value, uint8_t& field, os::TextWriter& why) {
  const string_view words = option.type == boolean ? kBooleans : option.words;
  unsigned result = 0;
  do {
    const Word word(take_item(value, option.type == list ? ',' : '\0'));
    const int place = word.place_in(words);
    if (place < 0) {
      word.suggest(words, why);
      return false;
    }
    result |= option.type == list ? 1U << place : place;
  } while (!value.empty());
  field = static_cast<uint8_t>(option.type == boolean ? result % 2 : result);
  return true;
}

bool set_number(const Option& option, const Word& value, uint32_t& field, os::TextWriter& why) {
  uint64_t result = kUnset;
  if (value.place_in(option.words) >= 0) {
    result = kUnset;
  } else if (const int place = value.place_in(kBooleans); place >= 0) {
    result = place % 2;
  } else if (!read_number(value.view(), result) || result > option.highest) {
    why << "it takes a whole number from 0 to " << option.highest;
    return false;
  }
  field = static_cast<uint32_t>(result);
  return true;
}

bool set_path(const Setting& setting, char*& field, const char* none, os::TextWriter& why) {
  const string_view value = setting.value;
  const string_view folder = value.empty() || value[0] == '/' ? "" : setting.folder;
  if (folder.size() + value.size() >= kPathCapacity) {
    why << "a path may have at most " << kPathCapacity - 1 << " bytes";
    return false;
  }
  if (field == none) field = static_cast<char*>(os::map_metadata(kPathCapacity));
  if (field == nullptr) os::give_up("there is no memory for the options");
  os::TextWriter out(field, kPathCapacity);
  out << folder;
  for (size_t i = 0; i < value.size(); i++) {
    if (!is_escaped_colon(value, i)) out << value[i];
  }
  return true;
}

}  // namespace

std::span<const Option> all_options() { return kOptions; }

bool apply_setting(const Setting& setting, Source source, Options& result, os::TextWriter& why) {
  const Word key(setting.key);
  const Word value(setting.value);
  const Option* const option =
      std::ranges::find_if(kOptions, [&](const Option& each) { return key.view() == each.key; });
  if (option == std::end(kOptions)) {
    os::Text<std::size(kOptions) * sizeof(Option::key)> keys;
    for (const Option& each : kOptions) keys << each.key << ' ';
    key.suggest(keys.view(), why << "unknown option '" << key.view() << "' is ignored; ");
    return false;
  }

  why << "bad value '" << value.view() << "' for option '" << option->key << "' is ignored; ";
  uint8_t* const field = reinterpret_cast<uint8_t*>(&result) + option->offset;
  const bool taken = option->type == path
                         ? set_path(setting, *reinterpret_cast<char**>(field), &result.no_path, why)
                     : option->type == number
                         ? set_number(*option, value, *reinterpret_cast<uint32_t*>(field), why)
                         : set_words(*option, value.view(), *field, why);
  if (!taken) return false;
  result.given |= uint64_t{1} << option->offset;
  if (option->offset == offsetof(Options, mode)) result.mode_source = source;
  if (option->offset == offsetof(Options, compiled)) result.compiled_source = source;
  if (option->offset == offsetof(Options, policy)) result.policy_source = source;
  return true;
}

void set_defaults(Options& result) {
  result = Options{};
  result.libc_checks = result.watch_registers = result.huge_pages = true;
  result.report_to = kToStderr;
  result.exit_code = result.neighbours = result.isolated_tags = kUnset;
  result.sample = kDefaultSample;
  result.policy = result.report_dir = result.profile = &result.no_path;
}

bool parse_options(string_view text, Options& result, void (*complain)(string_view)) {
  bool usable = true;
  while (!text.empty()) {
    string_view item = trimmed(take_item(text, ':'));
    os::Text<256> why;
    if (item.find('=') != string_view::npos) {
      const string_view key = take_item(item, '=');
      if (apply_setting({.key = key, .value = trimmed(item)}, Source::process, result, why))
        continue;
      complain(why.view());
      usable = usable && Word(key).view() != "policy";
    } else if (!item.empty()) {
      why << "'" << Word(item).view() << "' is ignored; a setting has a value, as in verbose=1";
      complain(why.view());
    }
  }
  return usable;
}

void apply_implications(Options& result) {
  if (result.leaks) result.track = true;
  if (!result.strict()) return;
  if (!result.was_given(offsetof(Options, mte_check))) result.mte_check = MteCheck::sync;
  if (!result.was_given(offsetof(Options, exit_check))) result.exit_check = true;
}

const char* name_of(Mode mode) {
  static constexpr char kNames[][9] = {"auto", "redzone", "mte", "alias", "targeted", "off"};
  return kNames[static_cast<size_t>(mode)];
}

}  // namespace sticky::config
