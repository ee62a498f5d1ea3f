// Spans: runs of 64 KiB units, each with a descriptor in the heap's metadata.
#pragma once

#include "heap/map/list.h"
#include "heap/map/size_class.h"
#include "heap/map/slot_state.h"
#include "heap/object.h"
#include "os/guard.h"

namespace sticky::heap {

constexpr unsigned kUnitShift = 16;
constexpr size_t kUnit = size_t{1} << kUnitShift;

enum class SpanKind : uint8_t { vacant, slab, fenced, region };

// Where a span's addresses come from.
enum class Ground : uint8_t {
  joined,  // they are cut from a larger private mapping
  apart,   // what is in use of them is a mapping of its own, and the rest is unmapped
  window,  // they are cut from the shared memory of `alias`
};

// What has been done to a span's pages behind the heap's back, in order of gravity.
enum class Alteration : uint8_t {
  none,
  advised,   // the program has given them advice, a protection or a lock
  replaced,  // it has mapped something else there
  breached,  // a guard page was opened, for a program that is to go on after a bad access
};

// A range of addresses.
struct Extent {
  uintptr_t base = 0;
  size_t size = 0;

  static Extent between(uintptr_t from, uintptr_t to) { return {from, to > from ? to - from : 0}; }
  [[nodiscard]] uintptr_t end() const { return base + size; }
  [[nodiscard]] bool holds(uintptr_t address) const { return address - base < size; }
  explicit operator bool() const { return size != 0; }
};

struct History {
  report::StackId allocated_at;
  report::StackId freed_at;
  Origin origin;
  bool exempt = false;  // from the search for leaks

  void add_to(Object& object) const {
    object.allocated_at = allocated_at;
    object.freed_at = freed_at;
    object.origin = origin;
  }
};

// The first cache line is all that malloc, free and a checked copy read. They read it for every
// kind of span, and find that its byte counts are zero unless it is a slab.
struct alignas(64) Span {
  uintptr_t first;  // slot 0, or the fenced object; untagged
  SlotState* states;
  uint64_t reciprocal;
  uint8_t* tags;   // of each slot, in mte and alias; 0 until its first use
  uint64_t guard;  // the pattern of this span's guard bytes
  uint32_t slot_size;
  uint32_t slot_bytes;      // of all slots together
  uint32_t untagged_bytes;  // slot_bytes where pointers carry no tags
  uint32_t small_bytes;     // slot_bytes if the slots are small and none is pinned
  uint32_t bin_offset;      // of the slots' bin in a thread's cache
  SpanKind kind;
  SizeClass size_class;
  Domain domain;
  uint8_t generation;  // alias: the one that the slab hands out now

  uint64_t* candidates;  // during a sweep, if it has any: see sweep/marker.h
  Extent extent;
  Link<Span> link;        // in the one list that its state puts it in
  Link<Span> all_link;    // in the list of all slabs or all fenced objects
  Link<Span> spare_link;  // in the list of those with pages to spare
  uint64_t spare_since;   // on that list's clock
  Span* next_chosen;      // of those with candidates
  Ground ground;
  Alteration alteration;
};

// What the last object has left in a sparse slot: see slabs/free_slot.h.
struct Residue {
  uint64_t wiped[2];  // a bit for each piece that holds the wipe; the others are zero
  uint32_t end;       // from here on the slot holds guard bytes
  bool fresh;         // there was none, so nothing is known but the redzone
};

struct Slab : Span {
  uint64_t* free_bits;     // slots that are ready for use, and in no thread's cache
  uint64_t* blank_bits;    // slots that have yet to get their guards, wipe and tags
  uint64_t* waiting_bits;  // freed slots that wait for a sweep. These two only where there is one
  uint64_t* candidate_bits;
  Residue* residues;
  uint8_t* memory_tags;  // `tags`, where the memory itself carries them
  History* histories;    // only where an option needs them
  uint32_t slot_count;
  uint32_t free_count;
  uint32_t blank_count;
  uint32_t lost_count;  // slots whose pages were unmapped because memory ran out
  uint32_t pins;
  uint16_t bin;
  uint16_t next_free;  // where the searches of the two sets of bits go on
  uint16_t next_blank;
  uint16_t forks;           // how many the process had come through when those were drawn
  uint16_t inherited_tags;  // alias: a bit for each tag last used on these pages
  uint8_t arena;
  uint8_t holes;  // that the lost slots have made, each of which costs a mapping

  [[nodiscard]] uintptr_t slot(size_t index) const { return first + (index * slot_size); }
  [[nodiscard]] size_t index_of(uintptr_t address) const {
    return divide(address - first, reciprocal);
  }
  [[nodiscard]] size_t slots_out() const {
    return slot_count - free_count - blank_count - lost_count;
  }
};

// A span that is inaccessible but for its `open` pages: see pages/plot.h.
struct Plot : Span {
  Extent open;
  os::Guard fence;  // what keeps the rest inaccessible, unless it is unmapped
  os::Protection protection;
  uint8_t own_tag;  // that its object was given; in a window, the view that is guarded
};

// The states of a fenced object. large/fenced.h draws the steps between them.
enum class Life : uint8_t { vacant, live, resizing, dying, resting, waiting, held };

constexpr uintptr_t kNoLivePointer = uintptr_t{1} << 55;

// An object with pages of its own.
struct Fenced : Plot {
  Life life;
  Use use;
  uint8_t tag;             // that pointers must have now
  mutable uint8_t logged;  // tolerated: a bit for each report::Kind that it has shown
  bool at_front;           // it was asked to start against its front guard
  uint32_t pad;            // on each side, between the object and its guard bytes
  History history;
  uintptr_t live_pointer;  // to what may be accessed, tag included; or kNoLivePointer
  size_t live_size;
  size_t size;
  const Variable* variable;
  size_t unswept;  // what it counts for among the bytes that wait for a sweep, or 0 if it does not
  uint64_t candidate;
  size_t lent;        // what its busy block had beyond its needs
  uint64_t freed_as;  // which free of a large object it was

  [[nodiscard]] bool is_live() const {
    const Life now = load_relaxed(life);
    return now == Life::live || now == Life::resizing;
  }
  // With the pads.
  [[nodiscard]] Extent block() const { return {first - pad, size + (size_t{2} * pad)}; }
};

struct RegionSpan : Span {
  const Region* region;
  const RegionSpan* next_region;  // of all that were ever made
};

class ExtentSet;

// Stands at the first and last unit of free address space, or in the unit behind a chunk of slabs.
struct Vacancy : Span {
  const ExtentSet* owner;
  Extent chunk;
  os::Guard fence;  // behind the chunk
};

template <typename Item>
using SpanList = List<Item, Span, &Span::link>;
template <typename Item>
using AllSpans = List<Item, Span, &Span::all_link>;
template <typename Item>
using SpareSpans = List<Item, Span, &Span::spare_link>;

}  // namespace sticky::heap
