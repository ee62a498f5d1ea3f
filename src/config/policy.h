// The policy file, as docs/policy.md describes it. The reader needs neither malloc nor the rest of
// the library, since the compiler plugin is built with it too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "config/words.h"

namespace sticky::config {

constexpr unsigned kPolicyVersion = 2;
constexpr size_t kMaxPolicyBytes = kMaxTextBytes;
constexpr size_t kMaxRules = 4096;
constexpr size_t kMaxOwnTags = 6;
// Of one heap rule, counting those that `depth` lets it pass over.
constexpr size_t kMaxFrames = 12;
constexpr uint32_t kDefaultPad = 4096;
constexpr uint32_t kMaxPad = 1 << 20;

enum class Backend : uint8_t { guard, domain };
// Which end of an object touches a guard page.
enum class Placement : uint8_t { overflow, underflow };
enum class Action : uint8_t { stop, tolerate };

struct Isolation {
  Backend backend = Backend::guard;
  Placement placement = Placement::overflow;
  Action action = Action::stop;
  uint32_t pad = 0;  // spare bytes on each side of a tolerated object
};

// One call on the way to the allocator: by `symbol`, or else by `module` and `offset`.
struct CallSite {
  std::string_view module;
  std::string_view build_id;  // lower-case hexadecimal digits
  std::string_view symbol;
  uint64_t offset = 0;  // of the return address, as an address in the ELF file
};

enum class RuleKind : uint8_t { heap, stack, global };

struct Rule {
  RuleKind kind = RuleKind::heap;
  uint32_t policy_line = 0;
  Isolation isolation;

  // Heap rules.
  bool own_tag = false;
  uint8_t depth = 0;  // how many calls may lie between calls[0] and the allocator
  uint8_t call_count = 0;
  CallSite calls[kMaxFrames];  // innermost first
  uint64_t min_size = 0;
  uint64_t max_size = UINT64_MAX;

  // Stack and global rules.
  std::string_view file;
  uint32_t line = 0;          // of the declaration; 0 is any
  std::string_view variable;  // empty is any
};

using PolicyError = TextError;

class PolicyReader {
 public:
  // Values are decoded in place, and rules point into `text`.
  explicit PolicyReader(std::span<char> text) : lines_(text) {}

  // False at the end, and at the first error.
  bool next(Rule& rule);
  [[nodiscard]] const PolicyError& error() const { return lines_.error; }

 private:
  Lines lines_;
  size_t rules_ = 0;
  size_t own_tags_ = 0;
  uint64_t version_ = 0;
};

// Whether a stack or global rule names this declaration. The two paths agree if one ends with all
// the components of the other.
bool names_variable(const Rule& rule, std::string_view file, uint32_t line, std::string_view name);

}  // namespace sticky::config
