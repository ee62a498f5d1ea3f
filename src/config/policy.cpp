#include "config/policy.h"

#include <algorithm>

namespace sticky::config {
namespace {

using std::string_view;

struct Key {
  char name[10];
  uint8_t kinds;  // a bit for each RuleKind that has it
};
constexpr uint8_t kHeap = 1;
constexpr uint8_t kStack = 2;
constexpr uint8_t kGlobal = 4;
// The first four belong to one call, and the last two need version 2.
constexpr Key kKeys[] = {
    {"module", kHeap},
    {"build-id", kHeap},
    {"offset", kHeap},
    {"symbol", kHeap},
    {"depth", kHeap},
    {"size", kHeap},
    {"tag", kHeap},
    {"backend", kHeap | kStack},
    {"placement", kHeap | kStack | kGlobal},
    {"file", kStack | kGlobal},
    {"line", kStack | kGlobal},
    {"variable", kStack | kGlobal},
    {"action", kHeap},
    {"pad", kHeap},
};
constexpr unsigned kCallKeys = 0b1111;

// The size of kKeys if it is none.
constexpr size_t place_of(string_view word) {
  const auto is_it = [&](const Key& key) { return is_keyword(word, key.name); };
  return std::ranges::find_if(kKeys, is_it) - kKeys;
}

// "N", "N..M", "N.." or "..M".
bool read_sizes(string_view text, Rule& rule) {
  const size_t dots = text.find("..");
  if (dots == string_view::npos) {
    return read_number(text, rule.min_size) && read_number(text, rule.max_size);
  }
  const string_view low(text.data(), dots);
  text.remove_prefix(dots + 2);
  return !(low.empty() && text.empty()) && (low.empty() || read_number(low, rule.min_size)) &&
         (text.empty() || read_number(text, rule.max_size)) && rule.min_size <= rule.max_size;
}

bool read_build_id(std::span<char> digits, CallSite& call) {
  call.build_id = view_of(digits);
  for (char& digit : digits) digit = lower_case(digit);
  return digits.size() % 2 == 0 &&
         std::ranges::all_of(digits, [](char digit) { return digit_value(digit) < 16; });
}

template <typename T>
bool read_between(string_view text, uint64_t low, uint64_t high, T& result) {
  uint64_t number = 0;
  if (!read_number(text, number) || number < low || number > high) return false;
  result = static_cast<T>(number);
  return true;
}

template <typename T>
bool read_choice(string_view text, string_view first, string_view second, T& result) {
  result = static_cast<T>(is_keyword(text, second));
  return is_keyword(text, first) || is_keyword(text, second);
}

// Returns what is wrong with the value, or null.
const char* set_value(Rule& rule, string_view key, std::span<char> value) {
  const string_view text = view_of(value);
  CallSite& call = rule.calls[rule.call_count - 1];
  Isolation& how = rule.isolation;
  if (key == "module") call.module = text;
  if (key == "symbol") call.symbol = text;
  if (key == "file") rule.file = text;
  if (key == "variable") rule.variable = text;
  if (key == "build-id" && !read_build_id(value, call))
    return "build-id must be pairs of hexadecimal digits";
  // Without the prefix, 1234 copied from a disassembly would be misread in silence.
  if (key == "offset" && !(has_hex_prefix(text) && read_number(text, call.offset)))
    return "offset must be a hexadecimal number that starts with 0x";
  if (key == "depth" && !read_between(text, 0, kMaxFrames - 1, rule.depth))
    return "depth must be a number from 0 to 11";
  if (key == "size" && !read_sizes(text, rule))
    return "size must be N, MIN..MAX, MIN.. or ..MAX, in bytes";
  if (key == "tag" && !read_choice(text, "shared", "own", rule.own_tag))
    return "tag must be shared or own";
  if (key == "backend" && !read_choice(text, "guard", "domain", how.backend))
    return "backend must be guard or domain";
  if (key == "placement" && !read_choice(text, "overflow", "underflow", how.placement))
    return "placement must be overflow or underflow";
  if (key == "line" && !read_between(text, 1, UINT32_MAX, rule.line))
    return "line must be a number from 1";
  if (key == "action" && !read_choice(text, "stop", "tolerate", how.action))
    return "action must be stop or tolerate";
  if (key == "pad" && !read_between(text, 0, kMaxPad, how.pad))
    return "pad must be a number from 0 to 1048576";
  return nullptr;
}

// Reads what follows the first word of a rule.
class RuleReader {
 public:
  RuleReader(Words& words, Rule& rule, uint64_t version)
      : words_(words), rule_(rule), version_(version) {}

  PolicyError read() {
    rule_.call_count = 1;
    while (!words_.at_end()) {
      const string_view word = words_.take_word();
      const bool is_from = rule_.kind == RuleKind::heap && is_keyword(word, "from");
      const PolicyError error = is_from ? start_caller() : read_setting(word);
      if (error.cause != nullptr) return error;
    }
    if (rule_.kind == RuleKind::heap) return finish_heap_rule();
    rule_.call_count = 0;
    if (has("file") && (has("line") || has("variable"))) return {};
    return {.cause = "this rule needs file=, and line= or variable="};
  }

 private:
  [[nodiscard]] bool has(string_view key) const { return ((seen_ >> place_of(key)) & 1) != 0; }

  [[nodiscard]] PolicyError finish_call() const {
    if (has("symbol") == has("offset") || (has("offset") && !has("module"))) {
      return {.cause = "a call needs either symbol=, or module= and offset="};
    }
    if (has("build-id") && !has("module")) return {.cause = "build-id= needs module="};
    if (rule_.depth + rule_.call_count > kMaxFrames) return kTooManyCalls;
    return {};
  }

  PolicyError finish_heap_rule() {
    Isolation& how = rule_.isolation;
    if (how.action == Action::tolerate) {
      how.backend = Backend::guard;
      if (!has("pad")) how.pad = kDefaultPad;
    } else if (has("pad")) {
      return {.cause = "pad= needs action=tolerate"};
    }
    return finish_call();
  }

  PolicyError start_caller() {
    const PolicyError error = finish_call();
    if (error.cause != nullptr) return error;
    if (rule_.call_count == kMaxFrames) return kTooManyCalls;
    ++rule_.call_count;
    seen_ &= ~kCallKeys;
    return {};
  }

  PolicyError read_setting(string_view word) {
    if (!words_.take_sign('=')) {
      return {.cause = "expected key=value (put quotes round a value with blanks)", .word = word};
    }
    const size_t place = place_of(word);
    if (place == std::size(kKeys)) return {.cause = "unknown key", .word = word};
    if (((kKeys[place].kinds >> static_cast<unsigned>(rule_.kind)) & 1) == 0) {
      return {.cause = "this kind of rule has no such key", .word = word};
    }
    if (version_ < 2 && place >= place_of("action")) {
      return {.cause = "this key needs the first line 'stickymalloc-policy 2'", .word = word};
    }
    if (has(word)) return {.cause = "key given twice", .word = word};
    seen_ |= 1U << place;

    std::span<char> value;
    if (const char* cause = words_.take_value(value)) return {.cause = cause, .word = word};
    return {.cause = set_value(rule_, kKeys[place].name, value), .word = view_of(value)};
  }

  static constexpr PolicyError kTooManyCalls = {
      .cause = "a rule may span at most 12 calls, depth included"};

  Words& words_;
  Rule& rule_;
  uint64_t version_;
  unsigned seen_ = 0;
};

PolicyError read_rule(string_view kind, Words& words, Rule& rule, uint64_t version) {
  rule = Rule{};
  if (is_keyword(kind, "stack")) {
    rule.kind = RuleKind::stack;
  } else if (is_keyword(kind, "global")) {
    rule.kind = RuleKind::global;
  } else if (!is_keyword(kind, "heap")) {
    return {.cause = "a rule starts with heap, stack or global", .word = kind};
  }
  return RuleReader(words, rule, version).read();
}

// Takes the last component off a path. Empty once only "." and ".." are left.
string_view take_component(string_view& path) {
  while (!path.empty()) {
    const size_t start = path.rfind('/') + 1;
    const string_view component(path.data() + start, path.size() - start);
    path = {path.data(), start == 0 ? 0 : start - 1};
    if (component == "..") break;
    if (!component.empty() && component != ".") return component;
  }
  return path = {};
}

constexpr const char* kNoVersion = "a policy starts with the line 'stickymalloc-policy 1'";

}  // namespace

bool PolicyReader::next(Rule& rule) {
  for (std::span<char> line; lines_.next(line);) {
    Words words(line);
    if (words.at_end()) continue;
    const string_view first = words.take_word();
    if (view_of(line).find('\0') != string_view::npos) {
      lines_.fail({.cause = "a zero byte; a policy is UTF-8 text"});
    } else if (is_keyword(first, "stickymalloc-policy")) {
      lines_.fail(words.take_version(kPolicyVersion, version_));
    } else if (version_ == 0) {
      lines_.fail({.cause = kNoVersion});
    } else if (++rules_ > kMaxRules) {
      lines_.fail({.cause = "more rules than the limit of 4096"});
    } else {
      lines_.fail(read_rule(first, words, rule, version_));
      rule.policy_line = lines_.number();
      if (error().cause == nullptr && rule.own_tag && ++own_tags_ > kMaxOwnTags) {
        lines_.fail({.cause = "more rules with tag=own than the limit of 6"});
      }
      if (error().cause == nullptr) return true;
    }
  }
  if (error().cause == nullptr && version_ == 0) lines_.error = {.line = 1, .cause = kNoVersion};
  return false;
}

bool names_variable(const Rule& rule, string_view file, uint32_t line, string_view name) {
  if (rule.line != 0 && rule.line != line) return false;
  if (!rule.variable.empty() && rule.variable != name) return false;
  string_view wanted = rule.file;
  for (bool any = false;; any = true) {
    const string_view ours = take_component(wanted);
    const string_view theirs = take_component(file);
    if (ours.empty() || theirs.empty()) return any;
    if (ours != theirs) return false;
  }
}

}  // namespace sticky::config
