#include "report/census.h"

#include <algorithm>

#include "config/file.h"
#include "config/options.h"
#include "config/policy.h"
#include "report/hash.h"

namespace sticky::report {
namespace {

using config::options;

struct StackCount {
  uint64_t key;
  uint64_t objects;
  uint64_t smallest;
  uint64_t largest;
  uintptr_t frames[config::kMaxFrames];
};

// The file has the tallies, and then the stacks.
constexpr size_t kTallies = static_cast<size_t>(Tally::reports) + 1;
constexpr size_t kStacks = size_t{1} << 17;
constexpr size_t kFileSize = (kTallies * sizeof(uint64_t)) + (kStacks * sizeof(StackCount));

constinit uint64_t own_tallies[kTallies] = {};
constinit uint64_t* tallies = own_tallies;
constinit StackCount* stacks = nullptr;

StackCount* count_of(std::span<const uintptr_t> frames, size_t size) {
  constexpr size_t kProbes = 32;
  const uint64_t key = hash_of(frames) | 1;
  for (size_t probe = 0; probe < kProbes && stacks != nullptr; probe++) {
    StackCount& stack = stacks[((key >> 32) + probe) % kStacks];
    uint64_t present = 0;
    if (__atomic_compare_exchange_n(&stack.key, &present, key, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED)) {
      for (size_t i = 0; i < frames.size(); i++) store_relaxed(stack.frames[i], frames[i]);
      store_relaxed(stack.smallest, size);
      return &stack;
    }
    if (present == key) return &stack;
  }
  return nullptr;
}

}  // namespace

void start_census() {
  if (options.mode == config::Mode::off) return;
  const bool triages = options.triage != config::Triage::off;
  if (options.report_dir[0] != '\0' && (triages || (options.report_to & config::kToDir) != 0)) {
    os::Text<config::kPathCapacity + 16> path;
    const config::File file((path << options.report_dir << "/census").c_str(),
                            config::File::Purpose::share);
    if (char* const shared = file.size() == kFileSize ? file.map().data() : nullptr) {
      tallies = reinterpret_cast<uint64_t*>(shared);
      stacks = reinterpret_cast<StackCount*>(tallies + kTallies);
      count(Tally::processes);
    }
  }
  if (triages && stacks == nullptr) stacks = static_cast<StackCount*>(os::map_metadata(kFileSize));
}

void count(Tally tally) { add_relaxed(tallies[static_cast<size_t>(tally)], 1); }

uint64_t count_allocation(std::span<const uintptr_t> frames, size_t size) {
  StackCount* const stack =
      count_of(frames.first(std::min(frames.size(), config::kMaxFrames)), size);
  if (stack == nullptr) return 0;
  // The sizes only guide a heuristic, so a lost update does no harm.
  if (size < load_relaxed(stack->smallest)) store_relaxed(stack->smallest, size);
  if (size > load_relaxed(stack->largest)) store_relaxed(stack->largest, size);
  return add_relaxed(stack->objects, 1);
}

void finish_census() {
  const uint64_t unguarded = load_relaxed(own_tallies[static_cast<size_t>(Tally::unguarded)]);
  if (unguarded == 0) return;
  os::Text<> line;
  line << "warning: memory or mappings ran short, so " << unguarded
       << " objects went unguarded, and bad reads of them unseen";
  os::say(line.view());
}

}  // namespace sticky::report
