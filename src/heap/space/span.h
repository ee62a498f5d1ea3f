// Spans: runs of 64 KiB units, each with a descriptor in the heap's metadata.
#pragma once

#include "heap/object.h"
#include "heap/space/list.h"
#include "heap/space/size_class.h"
#include "heap/space/slot_state.h"
#include "os/guard.h"

namespace sticky::heap {

constexpr unsigned kUnitShift = 16;
constexpr size_t kUnit = size_t{1} << kUnitShift;

enum class SpanKind : uint8_t { vacant, slab, fenced, region };

// A range of addresses.
struct Extent {
  uintptr_t base = 0;
  size_t size = 0;

  static Extent between(uintptr_t from, uintptr_t to) { return {from, to > from ? to - from : 0}; }
  [[nodiscard]] uintptr_t end() const { return base + size; }
  explicit operator bool() const { return size != 0; }
};

struct History {
  report::StackId allocated_at;
  report::StackId freed_at;
  Origin origin;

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

  Extent extent;
  Link<Span> link;        // in the one list that its state puts it in
  Link<Span> all_link;    // in the list of all slabs or all fenced objects
  Link<Span> spare_link;  // among those with pages to spare, oldest first
  uint64_t spare_since_ms;
};

// What the last object has left in a sparse slot: see slabs/free_slot.h.
struct Residue {
  uint64_t wiped[2];  // a bit for each piece that holds the wipe; the others are zero
  uint32_t end;       // from here on the slot holds guard bytes
  bool fresh;         // there was none, so nothing is known but the redzone
};

struct Slab : Span {
  uint64_t* free_bits;   // slots that are ready for use, and in no thread's cache
  uint64_t* blank_bits;  // slots that have yet to get their guards, wipe and tags
  Residue* residues;
  History* histories;  // only where an option needs them
  uint32_t slot_count;
  uint32_t free_count;
  uint32_t blank_count;
  uint32_t pins;
  uint16_t bin;
  uint16_t next_free;  // where the searches of the two sets of bits go on
  uint16_t next_blank;
  uint16_t forks;           // how many the process had come through when those were drawn
  uint16_t inherited_tags;  // alias: a bit for each tag last used on these pages
  uint8_t arena;
  uint8_t idle_passes;  // of the sweep for unused pages, since a slot was last taken

  [[nodiscard]] uintptr_t slot(size_t index) const { return first + (index * slot_size); }
  [[nodiscard]] size_t index_of(uintptr_t address) const {
    return divide(address - first, reciprocal);
  }
  [[nodiscard]] size_t slots_out() const { return slot_count - free_count - blank_count; }
};

// How a fenced object is kept apart.
enum class Fence : uint8_t {
  mapping,  // its span is inaccessible but for the pages that were opened
  markers,  // its span is accessible but for guard markers, if the kernel has them
  view,     // alias: the same, in the view of its tag
};

constexpr uintptr_t kNoLivePointer = uintptr_t{1} << 55;

// An object with pages of its own.
struct Fenced : Span {
  uintptr_t live_pointer;  // to what may be accessed, tag included; or kNoLivePointer
  size_t live_size;
  size_t size;
  const Variable* variable;
  Extent open;  // its accessible pages
  Extent kept;  // closed pages that still hold memory, for a later object or for growth
  History history;
  uint32_t pad;  // on each side, between the object and its guard bytes
  Use use;
  Fence fence;
  os::Guard front_guard;  // these three in a view
  os::Guard rear_guard;
  os::Guard freed_guard;
  uint8_t tag;             // that pointers must have now
  uint8_t own_tag;         // that it was given; in alias, the view that has its guards
  uint8_t mappings;        // that are counted for it
  uint8_t moves;           // how many runs of moved pages it may be made of
  uint8_t doubts;          // how often in a row its pages were kept although they read as zero
  mutable uint8_t logged;  // tolerated: a bit for each report::Kind that it has shown
  bool live;
  bool resizing;
  bool waiting;        // in quarantine
  bool at_front;       // it starts against its front guard
  bool shaded;         // alias: some of its shadow is laid
  bool private_pages;  // the program is not expected to have mapped anything over its pages
  bool huge;
  bool hollow;  // when it was last closed, it kept the pages at its ends and no others
  bool worn;    // closing its open pages is not enough to leave the span as it was
  bool spoilt;  // closed pages that are not `kept` may hold data

  // With the pads.
  [[nodiscard]] Extent block() const { return {first - pad, size + (size_t{2} * pad)}; }
};

struct RegionSpan : Span {
  const Region* region;
};

class ExtentSet;

// Stands at the first and last unit of free address space.
struct Vacancy : Span {
  const ExtentSet* owner;
};

template <typename Item>
using SpanList = List<Item, Span, &Span::link>;
template <typename Item>
using AllSpans = List<Item, Span, &Span::all_link>;
template <typename Item>
using SpareSpans = List<Item, Span, &Span::spare_link>;

}  // namespace sticky::heap
