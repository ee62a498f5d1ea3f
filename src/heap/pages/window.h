// The address space of `alias`, and which of its views are open on each unit.
#pragma once

#include "heap/pages/backing.h"

namespace sticky::heap {

// Used under the page lock. Addresses are those of view 0.
struct Window {
  struct Unit {
    TagSet last;           // the tags of the last objects here
    TagSet closed;         // the views that guard markers have taken away
    TagSet mapped_guards;  // the views in which the guard behind a chunk is a mapping
    bool ends_chunk;
    bool starts_huge_page;
  };

  Unit* units;
  Extent used;  // all that was ever taken
};

const Backing& shared_backing();

// For a forked child, whose views are new: makes the huge pages of its copy of the heap, and later
// takes away what was taken away.
void make_huge_pages_of(uintptr_t copy);
void close_views_again();

}  // namespace sticky::heap
