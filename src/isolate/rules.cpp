#include "isolate/rules.h"

#include <algorithm>

#include "config/file.h"
#include "config/sources.h"
#include "os/text.h"

namespace sticky::isolate {
namespace {

static_assert(heap::kIsolatedDomain + 1 + config::kMaxOwnTags <= heap::kMaxDomains);

using config::options;

// As zlib computes it, so that `stickymalloc doctor` can tell whether the file has changed since.
uint32_t crc_of(std::span<const char> text) {
  uint32_t crc = UINT32_MAX;
  for (const char byte : text) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ ((crc & 1) * 0xedb88320);
  }
  return ~crc;
}

template <typename T>
void make_read_only(std::span<T> data) {
  (void)os::protect(address_of(data.data()), align_up(data.size_bytes(), os::page_size()),
                    os::Protection::read);
}

// The text is a copy, so that the rules outlast any edit of the file.
config::TextError read_rules(const char* path, Rules& result) {
  constexpr size_t kShortestRule = sizeof "heap symbol=f" - 1;
  using config::File;
  const bool from_file = options.policy_source != config::Source::process;
  const File file(
      path, from_file && options.file_is_systems ? File::Purpose::trust : File::Purpose::read);
  std::span<char> text;
  if (const char* const problem = file.copy(text)) return {.cause = problem};
  options.policy_crc = crc_of(text);
  const size_t capacity = std::min(text.size() / kShortestRule, config::kMaxRules) + 1;
  auto* const all = static_cast<HeapRule*>(os::map_metadata(capacity * sizeof(HeapRule)));
  if (all == nullptr) return {.cause = "out of memory"};

  config::PolicyReader reader(text);
  size_t count = 0;
  while (reader.next(all[count])) {
    HeapRule& rule = all[count];
    if (rule.kind != config::RuleKind::heap) continue;
    rule.domain = heap::kIsolatedDomain + (rule.own_tag ? ++result.own_tags : 0);
    result.depth = std::max<size_t>(result.depth, rule.depth);
    result.frames = std::max<size_t>(result.frames, rule.depth + rule.call_count);
    count++;
  }
  result.all = {all, count};
  make_read_only(text);
  make_read_only(result.all);
  return reader.error();
}

}  // namespace

STICKY_SEALED os::Sealed<Rules> rules{};

void load_rules(const char* path) {
  Rules found{};
  const config::TextError error = read_rules(path, found);
  if (error.cause == nullptr) {
    static_cast<Rules&>(rules) = found;
  } else {
    os::Text<config::kPathCapacity + 256> why;
    config::write_error(why << (error.line == 0 ? "cannot read the policy " : ""), path, error);
    config::do_without(options.policy_source, why.view());
    options.policy[0] = '\0';
    // Without its policy, that mode protects nothing.
    if (options.mode == config::Mode::targeted) options.mode = config::Mode::automatic;
  }
}

}  // namespace sticky::isolate
