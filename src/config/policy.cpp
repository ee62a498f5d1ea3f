#include "config/policy.h"

#include <algorithm>

namespace sticky::config {
namespace {

enum class Key : uint8_t {
  module,
  build_id,
  offset,
  symbol,
  depth,
  size,
  tag,
  backend,
  placement,
  file,
  line,
  variable,
  action,
  pad,
};

constexpr unsigned bit(Key key) { return 1U << static_cast<unsigned>(key); }

// In the order of Key.
constexpr std::string_view kKeyNames[] = {"module", "build-id", "offset",  "symbol",    "depth",
                                          "size",   "tag",      "backend", "placement", "file",
                                          "line",   "variable", "action",  "pad"};
constexpr unsigned kCallKeys =
    bit(Key::module) | bit(Key::build_id) | bit(Key::offset) | bit(Key::symbol);
constexpr unsigned kGlobalKeys =
    bit(Key::file) | bit(Key::line) | bit(Key::variable) | bit(Key::placement);
constexpr unsigned kStackKeys = kGlobalKeys | bit(Key::backend);
constexpr unsigned kVersion2Keys = bit(Key::action) | bit(Key::pad);
constexpr unsigned kHeapKeys = kCallKeys | kVersion2Keys | bit(Key::depth) | bit(Key::size) |
                               bit(Key::tag) | bit(Key::backend) | bit(Key::placement);

// "N", "N..M", "N.." or "..M".
bool read_sizes(std::string_view text, Rule& rule) {
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos) {
    return read_number(text, rule.min_size) && read_number(text, rule.max_size);
  }
  const std::string_view low(text.data(), dots);
  text.remove_prefix(dots + 2);
  return !(low.empty() && text.empty()) && (low.empty() || read_number(low, rule.min_size)) &&
         (text.empty() || read_number(text, rule.max_size)) && rule.min_size <= rule.max_size;
}

bool read_build_id(std::span<char> digits) {
  for (char& digit : digits) digit = lower_case(digit);
  return digits.size() % 2 == 0 &&
         std::ranges::all_of(digits, [](char digit) { return digit_value(digit) < 16; });
}

template <typename T>
bool read_between(std::string_view text, uint64_t low, uint64_t high, T& result) {
  uint64_t number = 0;
  if (!read_number(text, number) || number < low || number > high) return false;
  result = static_cast<T>(number);
  return true;
}

template <typename T>
bool read_choice(std::string_view text, std::string_view first, std::string_view second,
                 T& result) {
  result = static_cast<T>(is_keyword(text, second));
  return is_keyword(text, first) || is_keyword(text, second);
}

// Returns what is wrong with the value, or null.
const char* set_value(Rule& rule, Key key, std::span<char> value) {
  const std::string_view text = view_of(value);
  CallSite& call = rule.calls[rule.call_count - 1];
  const auto unless = [](bool good, const char* cause) { return good ? nullptr : cause; };
  switch (key) {
    case Key::module:
      call.module = text;
      return nullptr;
    case Key::build_id:
      call.build_id = text;
      return unless(read_build_id(value), "build-id must be pairs of hexadecimal digits");
    case Key::offset:
      // Without the prefix, 1234 copied from a disassembly would be misread in silence.
      return unless(has_hex_prefix(text) && read_number(text, call.offset),
                    "offset must be a hexadecimal number that starts with 0x");
    case Key::symbol:
      call.symbol = text;
      return nullptr;
    case Key::depth:
      return unless(read_between(text, 0, kMaxFrames - 1, rule.depth),
                    "depth must be a number from 0 to 11");
    case Key::size:
      return unless(read_sizes(text, rule), "size must be N, MIN..MAX, MIN.. or ..MAX, in bytes");
    case Key::tag:
      return unless(read_choice(text, "shared", "own", rule.own_tag), "tag must be shared or own");
    case Key::backend:
      return unless(read_choice(text, "guard", "domain", rule.isolation.backend),
                    "backend must be guard or domain");
    case Key::placement:
      return unless(read_choice(text, "overflow", "underflow", rule.isolation.placement),
                    "placement must be overflow or underflow");
    case Key::file:
      rule.file = text;
      return nullptr;
    case Key::line:
      return unless(read_between(text, 1, UINT32_MAX, rule.line), "line must be a number from 1");
    case Key::variable:
      rule.variable = text;
      return nullptr;
    case Key::action:
      return unless(read_choice(text, "stop", "tolerate", rule.isolation.action),
                    "action must be stop or tolerate");
    case Key::pad:
      return unless(read_between(text, 0, kMaxPad, rule.isolation.pad),
                    "pad must be a number from 0 to 1048576");
  }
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
      const std::string_view word = words_.take_word();
      const bool is_from = rule_.kind == RuleKind::heap && is_keyword(word, "from");
      const PolicyError error = is_from ? start_caller() : read_setting(word);
      if (error.cause != nullptr) return error;
    }
    if (rule_.kind == RuleKind::heap) return finish_heap_rule();
    rule_.call_count = 0;
    if (has(Key::file) && (has(Key::line) || has(Key::variable))) return {};
    return {.cause = "this rule needs file=, and line= or variable="};
  }

 private:
  [[nodiscard]] bool has(Key key) const { return (seen_ & bit(key)) != 0; }

  [[nodiscard]] PolicyError finish_call() const {
    if (has(Key::symbol) == has(Key::offset) || (has(Key::offset) && !has(Key::module))) {
      return {.cause = "a call needs either symbol=, or module= and offset="};
    }
    if (has(Key::build_id) && !has(Key::module)) return {.cause = "build-id= needs module="};
    if (rule_.depth + rule_.call_count > kMaxFrames) return kTooManyCalls;
    return {};
  }

  PolicyError finish_heap_rule() {
    Isolation& how = rule_.isolation;
    if (how.action == Action::tolerate) {
      how.backend = Backend::guard;
      if (!has(Key::pad)) how.pad = kDefaultPad;
    } else if (has(Key::pad)) {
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

  PolicyError read_setting(std::string_view word) {
    if (!words_.take_sign('=')) {
      return {.cause = "expected key=value (put quotes round a value with blanks)", .word = word};
    }
    const auto* name = std::ranges::find_if(
        kKeyNames, [&](std::string_view known) { return is_keyword(word, known); });
    if (name == std::end(kKeyNames)) return {.cause = "unknown key", .word = word};
    const auto key = static_cast<Key>(name - kKeyNames);
    constexpr unsigned kAllowed[] = {kHeapKeys, kStackKeys, kGlobalKeys};
    if ((kAllowed[static_cast<size_t>(rule_.kind)] & bit(key)) == 0) {
      return {.cause = "this kind of rule has no such key", .word = word};
    }
    if (version_ < 2 && (kVersion2Keys & bit(key)) != 0) {
      return {.cause = "this key needs the first line 'stickymalloc-policy 2'", .word = word};
    }
    if (has(key)) return {.cause = "key given twice", .word = word};
    seen_ |= bit(key);

    std::span<char> value;
    if (const char* cause = words_.take_value(value)) return {.cause = cause, .word = word};
    return {.cause = set_value(rule_, key, value), .word = view_of(value)};
  }

  static constexpr PolicyError kTooManyCalls = {
      .cause = "a rule may span at most 12 calls, depth included"};

  Words& words_;
  Rule& rule_;
  uint64_t version_;
  unsigned seen_ = 0;
};

PolicyError read_rule(std::string_view kind, Words& words, Rule& rule, uint64_t version) {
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
std::string_view take_component(std::string_view& path) {
  while (!path.empty()) {
    const size_t start = path.rfind('/') + 1;
    const std::string_view component(path.data() + start, path.size() - start);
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
    const std::string_view first = words.take_word();
    if (view_of(line).find('\0') != std::string_view::npos) {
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

bool names_variable(const Rule& rule, std::string_view file, uint32_t line, std::string_view name) {
  if (rule.line != 0 && rule.line != line) return false;
  if (!rule.variable.empty() && rule.variable != name) return false;
  std::string_view wanted = rule.file;
  for (bool any = false;; any = true) {
    const std::string_view ours = take_component(wanted);
    const std::string_view theirs = take_component(file);
    if (ours.empty() || theirs.empty()) return any;
    if (ours != theirs) return false;
  }
}

}  // namespace sticky::config
