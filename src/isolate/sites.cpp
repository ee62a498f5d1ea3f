// Each chain of return addresses is judged once, and no further up the stack than some rule looks.
#include "isolate/sites.h"

#include <algorithm>

#include "isolate/isolate.h"
#include "isolate/targets.h"
#include "os/text.h"
#include "report/modules.h"
#include "report/unwind.h"

namespace sticky::isolate {
namespace {

// What is known of a chain, in one word. Either up to three rules to try in order, in 16 bits each
// and counted from 1, or one of these flags.
using Verdict = uint64_t;
constexpr size_t kRulesInVerdict = 3;
constexpr Verdict kNoRule = 0;
constexpr Verdict kUnknown = Verdict{1} << 48;
constexpr Verdict kInLoader = Verdict{1} << 49;
// The next return address matters too. The low half is the size of the last frame, if it is fixed.
constexpr Verdict kLookFurther = Verdict{1} << 50;

// Written without a lock: an entry that two threads tore fails its check.
struct Entry {
  uint64_t check;  // key ^ verdict
  Verdict verdict;
};
constexpr unsigned kBucketBits = 12;
struct Bucket {
  Entry newer;
  Entry older;
};
constinit Bucket* buckets = nullptr;

// Whether any cached verdict is about code that can be unloaded.
constinit bool holds_transient = false;

STICKY_INLINE Bucket& bucket_of(uint64_t key) {
  return buckets[extend_key(key, 0) >> (64 - kBucketBits)];
}

STICKY_INLINE Verdict recall(uint64_t key) {
  const Bucket& bucket = bucket_of(key);
  Verdict verdict = load_relaxed(bucket.newer.verdict);
  if (STICKY_LIKELY((load_relaxed(bucket.newer.check) ^ verdict) == key)) return verdict;
  verdict = load_relaxed(bucket.older.verdict);
  return (load_relaxed(bucket.older.check) ^ verdict) == key ? verdict : kUnknown;
}

void write(Entry& entry, uint64_t check, Verdict verdict) {
  store_relaxed(entry.check, check);
  store_relaxed(entry.verdict, verdict);
}

void remember(uint64_t key, Verdict verdict) {
  Bucket& bucket = bucket_of(key);
  write(bucket.older, load_relaxed(bucket.newer.check), load_relaxed(bucket.newer.verdict));
  write(bucket.newer, key ^ verdict, verdict);
}

// After the store, so that a forget_transient which missed it leaves the flag set.
void note_cached(uintptr_t frame) {
  if (frame != 0 && !report::is_permanent(frame)) {
    store_release(holds_transient, true);
  }
}

// glibc's loader allocates before it maps a library, which may take the addresses of an unloaded
// one. So this runs before any code of the new library does.
STICKY_COLD void forget_transient() {
  if (!__atomic_exchange_n(&holds_transient, false, __ATOMIC_ACQ_REL)) return;
  for (KnownSites& pair : known_sites) {
    store_relaxed(pair.newer, 0);
    store_relaxed(pair.older, 0);
  }
  for (Bucket& bucket : std::span(buckets, size_t{1} << kBucketBits)) {
    write(bucket.newer, 0, 0);
    write(bucket.older, 0, 0);
  }
}

bool fits(const HeapRule& rule, size_t size) {
  return size >= rule.min_size && size <= rule.max_size;
}

bool fits_any_size(const HeapRule& rule) { return fits(rule, 0) && fits(rule, SIZE_MAX); }

STICKY_INLINE const HeapRule* first_that_fits(Verdict verdict, size_t size) {
  for (; verdict != kNoRule; verdict >>= 16) {
    const HeapRule& rule = rules.all[(verdict & UINT16_MAX) - 1];
    if (fits(rule, size)) return &rule;
  }
  return nullptr;
}

// The innermost return addresses of an allocation, and the rules that they agree with.
class Chain {
 public:
  explicit Chain(std::span<const uintptr_t> frames) : length_(frames.size()) {
    for (size_t i = 0; i < length_; i++) locations_[i] = locate(frames[i]);
  }

  [[nodiscard]] bool starts_in_loader() const { return locations_[0].in_loader; }

  [[nodiscard]] bool is_too_short() const {
    bool result = length_ <= rules.depth;
    for_each_agreeing([&](size_t /*rule*/, bool whole) { result = result || !whole; });
    return result;
  }

  // The first rule from this index on that the chain matches, or the number of rules.
  [[nodiscard]] size_t next_match(size_t from) const {
    size_t first = rules.all.size();
    for_each_agreeing([&](size_t rule, bool whole) {
      if (whole && rule >= from) first = std::min(first, rule);
    });
    return first;
  }

 private:
  [[nodiscard]] bool has(size_t frame, size_t rule, size_t call) const {
    return std::ranges::any_of(locations_[frame].targets, [&](const Target& target) {
      return target.rule == rule && target.call == call && target.holds(locations_[frame].offset);
    });
  }

  template <typename Visit>
  void for_each_agreeing(const Visit& visit) const {
    for (size_t depth = 0; depth < length_; depth++) {
      for (const Target& target : locations_[depth].targets) {
        if (target.call != 0 || !target.holds(locations_[depth].offset)) continue;
        const HeapRule& rule = rules.all[target.rule];
        if (depth > rule.depth) continue;
        const size_t visible = std::min<size_t>(rule.call_count, length_ - depth);
        size_t call = 1;
        while (call < visible && has(depth + call, target.rule, call)) call++;
        if (call == visible) visit(target.rule, call == rule.call_count);
      }
    }
  }

  size_t length_;
  Location locations_[config::kMaxFrames];
};

// kUnknown if more rules match than a verdict holds; `choice` then has the one for this size.
STICKY_COLD Verdict judge(std::span<const uintptr_t> frames, size_t size, const HeapRule*& choice) {
  const Chain chain(frames);
  if (chain.starts_in_loader()) return kInLoader;
  if (chain.is_too_short()) {
    return kLookFurther | static_cast<uint32_t>(report::fixed_frame_size(frames.back()));
  }
  Verdict verdict = kNoRule;
  size_t count = 0;
  for (size_t i = chain.next_match(0); i < rules.all.size(); i = chain.next_match(i + 1)) {
    const HeapRule& rule = rules.all[i];
    if (choice == nullptr && fits(rule, size)) choice = &rule;
    if (count < kRulesInVerdict) verdict |= Verdict{i + 1} << (16 * count);
    count++;
    if (fits_any_size(rule)) break;
  }
  return count <= kRulesInVerdict ? verdict : kUnknown;
}

// Passes a verdict on to the fast path, if it is one that the fast path can act on.
void publish(uint64_t key, Verdict verdict, uintptr_t last_frame) {
  uint64_t known = heap::kOrdinaryDomain;
  if ((verdict & kLookFurther) != 0) {
    known = verdict - kLookFurther;
    if (known < heap::kMaxDomains || known >= kKnownSiteSlots) return;
  } else if (verdict != kNoRule) {
    const HeapRule& rule = rules.all[(verdict & UINT16_MAX) - 1];
    if (rule.isolation.backend != config::Backend::domain || !fits_any_size(rule)) return;
    known = rule.domain;
  }
  // A needless store would take the line from other threads' caches.
  if (known_of(key) == known) return;
  KnownSites& pair = known_sites[key % kKnownSiteSlots];
  store_relaxed(pair.older, load_relaxed(pair.newer));
  store_relaxed(pair.newer, key + known);
  note_cached(last_frame);
}

}  // namespace

alignas(64) constinit KnownSites known_sites[kKnownSiteSlots] = {};

void start_matching() {
  buckets = static_cast<Bucket*>(os::map_metadata(sizeof(Bucket) << kBucketBits));
  if (buckets == nullptr) os::give_up("no memory for the policy");
  find_first_targets();
}

const HeapRule* match(uintptr_t caller, size_t size) {
  // Beyond the end of the stack the addresses are 0, which no rule names.
  uintptr_t frames[config::kMaxFrames];
  frames[0] = caller;
  size_t unwound = 1;
  uint64_t key = 0;
  for (size_t length = 1;; length++) {
    if (length == 2) unwound = report::unwind({frames, rules.frames});
    if (length > unwound) frames[length - 1] = 0;
    key = extend_key(key, frames[length - 1]);
    Verdict verdict = recall(key);
    if (verdict == kUnknown) {
      const HeapRule* choice = nullptr;
      verdict = judge({frames, length}, size, choice);
      if (verdict == kUnknown) return choice;
      remember(key, verdict);
      note_cached(frames[length - 1]);
    }
    if (verdict == kInLoader) {
      forget_transient();
      return nullptr;
    }
    publish(key, verdict, frames[length - 1]);
    if ((verdict & kLookFurther) == 0) return first_that_fits(verdict, size);
  }
}

}  // namespace sticky::isolate
