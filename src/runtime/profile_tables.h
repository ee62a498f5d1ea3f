// What a heap profile is made from. No lock guards it, so fork and exit need no care.
#pragma once

#include <algorithm>

#include "config/options.h"
#include "report/stack_depot.h"

namespace sticky::runtime::profile {

// Entries by a key that is not 0, in chains that only grow. An entry whose key has been set to 0 is
// used again. Two threads that add one key at once may each get an entry. Valid when zeroed.
template <typename Value, uint32_t Capacity>
class Table {
 public:
  struct Entry : Value {
    uint64_t key;
    uint32_t next;  // an index plus 1
  };

  Entry* find(uint64_t key) { return find_in(head_of(key), key); }

  // Null if the table is full.
  Entry* add(uint64_t key) {
    uint32_t& head = head_of(key);
    while (Entry* const vacant = find_in(head, 0)) {
      if (__sync_bool_compare_and_swap(&vacant->key, 0, key)) return vacant;
    }
    const uint32_t number = load_relaxed(used_) < Capacity ? add_relaxed(used_, 1) : Capacity + 1;
    if (number > Capacity) return nullptr;
    Entry& entry = entries_[number - 1];
    entry.key = key;
    do entry.next = load_relaxed(head);
    while (!__sync_bool_compare_and_swap(&head, entry.next, number));
    return &entry;
  }

  std::span<Entry> all() { return {entries_, std::min(load_relaxed(used_), Capacity)}; }

 private:
  uint32_t& head_of(uint64_t key) { return heads_[((key * 0x9e3779b97f4a7c15) >> 40) % kChains]; }
  Entry* find_in(const uint32_t& head, uint64_t key) {
    for (uint32_t number = load_acquire(head); number != 0; number = entries_[number - 1].next) {
      if (load_relaxed(entries_[number - 1].key) == key) return &entries_[number - 1];
    }
    return nullptr;
  }

  static constexpr uint32_t kChains = Capacity / 64;
  uint32_t used_;
  uint32_t heads_[kChains];
  Entry entries_[Capacity];
};

// Estimates of what is live.
struct Amount {
  uint64_t objects;
  uint64_t bytes;
};
struct Sample : Amount {
  Amount* site;
};
struct Mapping {
  size_t length;  // set once the lines are whole
  char lines[2 * kKiB];
};

struct Tables {
  uint8_t filter[2 * kMiB];  // how many samples have an address that maps to each place
  // By the complement of the address, which a search for leaks does not take for a pointer.
  Table<Sample, kMiB> samples;
  Table<Amount, kMiB / 4> sites;  // by the complement of the StackId
  Table<Mapping, 2048> mappings;  // of the code that the stacks run through
  Amount total;
  uint64_t bytes_last_written;
  uint32_t files;
  uint32_t mark;                           // in the files' names, since process ids repeat
  char folder[2 * config::kPathCapacity];  // absolute, since the program may change its directory
};

void choose_file_names(Tables& tables);
// For code that this thread is running. So it needs no lock of the loader's, and outlasts dlclose.
void note_mapping(Tables& tables, uintptr_t code);
bool write_file(Tables& tables, const char* reason, const char* path);

}  // namespace sticky::runtime::profile
