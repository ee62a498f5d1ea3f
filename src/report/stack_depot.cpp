#include "report/stack_depot.h"

#include <algorithm>

#include "report/hash.h"
#include "report/lazy_table.h"
#include "report/unwind.h"

namespace sticky::report {
namespace {

constexpr size_t kDeepest = 32;
constexpr unsigned kBucketBits = 14;
// Stacks are stored in chunks of words that are mapped as they are needed: 64 MiB at most.
constexpr size_t kChunkWords = 32 * kKiB;
constexpr size_t kChunkCount = 256;

// A StackId is the index of a record's first word. A record never changes once it is in a bucket.
struct Record {
  StackId next;
  uint16_t hash;
  uint16_t depth;

  [[nodiscard]] uintptr_t* frames() { return reinterpret_cast<uintptr_t*>(this + 1); }
};
static_assert(sizeof(Record) == sizeof(uintptr_t));

struct Index {
  uintptr_t* chunks[kChunkCount];
  StackId buckets[size_t{1} << kBucketBits];
};

constinit Index* index = nullptr;
constinit size_t words_used = 0;

Record& record_at(StackId id) {
  return *reinterpret_cast<Record*>(load_acquire(index->chunks[id / kChunkWords]) +
                                    (id % kChunkWords));
}

// Searches a bucket's chain from `first` up to `last`.
StackId search(StackId first, StackId last, uint16_t hash, std::span<const uintptr_t> frames) {
  for (StackId id = first; id != last; id = record_at(id).next) {
    if (record_at(id).hash == hash && std::ranges::equal(frames_of(id), frames)) return id;
  }
  return 0;
}

StackId reserve(size_t words) {
  size_t used = load_relaxed(words_used);
  size_t start = 0;
  do {
    start = std::max<size_t>(used, 1);
    if ((start % kChunkWords) + words > kChunkWords) start = align_up(start, kChunkWords);
    if (start >= kChunkWords * kChunkCount) return 0;
    if (map_once(index->chunks[start / kChunkWords], kChunkWords) == nullptr) return 0;
  } while (!__atomic_compare_exchange_n(&words_used, &used, start + words, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED));
  return static_cast<StackId>(start);
}

}  // namespace

StackId store_stack(std::span<const uintptr_t> frames) {
  if (frames.empty() || map_once(index) == nullptr) return 0;
  frames = frames.first(std::min(frames.size(), kDeepest));
  const uint64_t wide_hash = hash_of(frames);
  const auto hash = static_cast<uint16_t>(wide_hash >> 32);
  StackId& bucket = index->buckets[wide_hash >> (64 - kBucketBits)];
  StackId head = load_acquire(bucket);
  if (const StackId known = search(head, 0, hash, frames)) return known;

  const StackId id = reserve(1 + frames.size());
  if (id == 0) return 0;
  Record& record = record_at(id);
  record = {.next = head, .hash = hash, .depth = static_cast<uint16_t>(frames.size())};
  for (size_t i = 0; i < frames.size(); i++) record.frames()[i] = frames[i];
  while (
      !__atomic_compare_exchange_n(&bucket, &head, id, true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
    // Another thread may have added this very stack.
    if (const StackId known = search(head, record.next, hash, frames)) return known;
    record.next = head;
  }
  return id;
}

StackId capture_stack() {
  uintptr_t frames[kDeepest];
  return store_stack({frames, unwind(frames)});
}

std::span<const uintptr_t> frames_of(StackId stack) {
  if (stack == 0) return {};
  Record& record = record_at(stack);
  return {record.frames(), record.depth};
}

}  // namespace sticky::report
