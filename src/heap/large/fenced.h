// Fenced objects: large ones, samples and isolated ones, each on a plot of its own.
//
//                    .-> resizing -.      .-> resting --(malloc)--> vacant
//      vacant --> live <-----------'      |      | purged
//        ^           '----> dying --------+------v
//        '------------------- held <-------- waiting
//
// `life` is the whole state. Whoever moves it to `resizing` or `dying` owns the object until the
// next step, so of two calls that race one is always stopped. What holds in each state:
//
//   live, resizing   the plot is open, guard bytes surround the object, and the rest is zero
//   dying            no pointer to it is valid any more; it is in no list
//   resting          the plot is open and zero; it is among the busy blocks and the spare memory
//   waiting          it is in quarantine; the plot is closed, unless the object is tolerated
//   held             its quarantine is over and its plot closed, but a sweep has yet to release it
//   vacant           the plot is closed and bound to its size class, or malloc is about to use it
#pragma once

#include "heap/map/span.h"
#include "os/assert.h"

namespace sticky::heap {

// For the owner of an object, or under the page lock if it has none.
inline void step(Fenced& object, [[maybe_unused]] Life from, Life to) {
  STICKY_ASSERT(load_relaxed(object.life) == from);
  store_release(object.life, to);
}

Object describe(const Fenced& object);

// Whether a freed block of a busy size has room for a growing object.
bool has_busy_block(const Request& request);

void* allocate_fenced(const Request& request);
void release_fenced(Fenced& object, const Object& found, report::StackId stack);
bool resize_fenced(Fenced& object, const Object& found, const Request& request);
void* regrow_fenced(Fenced& object, const Object& found, const Request& request);
uintptr_t retag_fenced(Fenced& object, unsigned tag);

// Gives a resting block's pages back. Under the page lock.
void purge_fenced(Fenced& object);

}  // namespace sticky::heap
