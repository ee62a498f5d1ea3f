// Disjoint address ranges in order, each with a value. A treap, since the standard containers need
// malloc and libstdc++. Valid when zeroed. The caller locks.
#pragma once

#include <algorithm>

#include "os/memory.h"
#include "os/random.h"

namespace sticky::access {

struct Range {
  uintptr_t start;
  uintptr_t end;

  [[nodiscard]] size_t size() const { return end - start; }
  [[nodiscard]] bool empty() const { return start >= end; }
  [[nodiscard]] bool holds(uintptr_t address) const { return address >= start && address < end; }
  [[nodiscard]] Range within(Range other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }
  [[nodiscard]] Range widened_to(size_t unit) const {
    return {align_down(start, unit), align_up(end, unit)};
  }
  bool operator==(const Range&) const = default;
};

// Nodes of one type. Whenever none is in use, all but one block of them go back to the system.
template <typename Node>
class NodePool {
 public:
  // Makes sure of the next `count` takes.
  [[nodiscard]] STICKY_NOINLINE bool reserve(size_t count) {
    while (spare_ < count) {
      auto* block = static_cast<Block*>(os::map_metadata(sizeof(Block)));
      if (block == nullptr) return false;
      block->next = blocks_;
      blocks_ = block;
      add_nodes_of(*block);
    }
    return true;
  }

  Node* take() {
    Cell* cell = free_;
    free_ = cell->next;
    --spare_;
    ++used_;
    return &cell->node;
  }

  void give(Node* node) {
    push(reinterpret_cast<Cell*>(node));
    if (--used_ != 0 || blocks_->next == nullptr) return;
    while (Block* next = blocks_->next) {
      os::unmap_metadata(blocks_, sizeof(Block));
      blocks_ = next;
    }
    free_ = nullptr;
    spare_ = 0;
    add_nodes_of(*blocks_);
  }

 private:
  union Cell {
    Cell* next;
    Node node;
  };
  struct Block {
    Block* next;
    Cell cells[((64 * kKiB) - sizeof(void*)) / sizeof(Node)];
  };

  void push(Cell* cell) {
    cell->next = free_;
    free_ = cell;
    ++spare_;
  }
  void add_nodes_of(Block& block) {
    for (Cell& cell : block.cells) push(&cell);
  }

  Block* blocks_ = nullptr;
  Cell* free_ = nullptr;
  size_t spare_ = 0;
  size_t used_ = 0;
};

template <typename Value>
class RangeMap {
 public:
  struct Entry : Range {
    Value value;
    uint32_t priority;
    Entry* left;
    Entry* right;
  };

  // Makes sure of `count` more entries, in any map of this type, so that no change stops halfway.
  [[nodiscard]] static bool reserve(size_t count) { return pool_.reserve(count); }

  // Needs no lock: a map is never empty in passing while it has an entry that stays.
  [[nodiscard]] bool empty() const { return load_relaxed(root_) == nullptr; }

  // The lowest entry that overlaps `range`, or null.
  [[nodiscard]] STICKY_NOINLINE Entry* first_in(Range range) const {
    Entry* found = nullptr;
    for (Entry* entry = root_; entry != nullptr;) {
      if (entry->end > range.start) found = entry;
      entry = entry->end > range.start ? entry->left : entry->right;
    }
    return found != nullptr && !found->within(range).empty() ? found : nullptr;
  }
  [[nodiscard]] Entry* at(uintptr_t address) const { return first_in({address, address + 1}); }

  // Calls `visit(part, value)` for each entry's overlap with `range`, in order.
  template <typename Visit>
  void for_each_in(Range range, Visit visit) const {
    while (const Entry* entry = first_in(range)) {
      const Range part = entry->within(range);
      range.start = part.end;
      visit(part, entry->value);
    }
  }

  // Needs one reserved entry. Nothing may overlap `range`.
  void insert(Range range, const Value& value) {
    Entry* entry = pool_.take();
    *entry = {range, value, static_cast<uint32_t>(os::random()), nullptr, nullptr};
    link(entry);
  }

  // Takes `range` out of every entry. Needs one reserved entry if it splits one in two.
  STICKY_NOINLINE void cut(Range range) {
    while (Entry* entry = first_in(range)) {
      const Range behind{range.end, entry->end};
      if (entry->start < range.start) {
        entry->end = range.start;
        if (!behind.empty()) insert(behind, entry->value);
      } else if (!behind.empty()) {
        entry->start = range.end;
      } else {
        unlink(entry);
        pool_.give(entry);
      }
    }
  }

  // Moves the entries of `range`, none of which reaches outside it, to an empty place.
  void move(Range range, uintptr_t to) {
    while (Entry* entry = first_in(range)) {
      unlink(entry);
      entry->start += to - range.start;
      entry->end += to - range.start;
      link(entry);
    }
  }

 private:
  static Entry** towards(Entry* from, const Entry* entry) {
    return entry->start < from->start ? &from->left : &from->right;
  }

  STICKY_NOINLINE void link(Entry* entry) {
    Entry** place = &root_;
    while (*place != nullptr && (*place)->priority > entry->priority)
      place = towards(*place, entry);
    // The subtree that was here splits into the entry's two children.
    Entry** lower = &entry->left;
    Entry** higher = &entry->right;
    for (Entry* next = *place; next != nullptr;) {
      Entry**& side = next->start < entry->start ? lower : higher;
      *side = next;
      side = towards(next, entry);
      next = *side;
    }
    *lower = *higher = nullptr;
    *place = entry;
  }

  STICKY_NOINLINE void unlink(const Entry* entry) {
    Entry** place = &root_;
    while (*place != entry) place = towards(*place, entry);
    Entry* lower = entry->left;
    Entry* higher = entry->right;
    while (lower != nullptr && higher != nullptr) {
      Entry*& top = lower->priority > higher->priority ? lower : higher;
      *place = top;
      place = towards(top, entry);
      top = *place;
    }
    *place = lower != nullptr ? lower : higher;
  }

  static inline constinit NodePool<Entry> pool_;
  Entry* root_ = nullptr;
};

}  // namespace sticky::access
