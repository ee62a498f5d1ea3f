// Opening and closing the pages of a fenced object, in each of the three ways that Fence names.
#pragma once

#include "heap/space/span.h"
#include "tag/carrier.h"

namespace sticky::heap {

// The pointer to an address of the span that reaches untagged memory, or in `alias` its own view.
STICKY_INLINE uintptr_t in_view(const Fenced& object, uintptr_t address) {
  return object.fence == Fence::view ? tag::with_tag(address, object.own_tag) : address;
}

// How much is inaccessible on each side of an object.
size_t gap_for(Use use);
os::Protection protection_for(Use use, Fence fence);

// Makes `open` accessible, with a guard on each side.
[[nodiscard]] bool open_pages(Fenced& object);
// Moves the end of `open`. Pages that are given up are released.
[[nodiscard]] bool move_open_end(Fenced& object, uintptr_t end);
// Makes all of it inaccessible, and releases the pages of `held` but for its first `keep` bytes.
// Returns those that stay.
Extent close_pages(Fenced& object, const Extent& held, size_t keep);
// The same for an object that was barely used. The pages that any object touches stay, for the next
// one here, which then takes no fault. False if nothing was closed.
[[nodiscard]] bool close_hollow(Fenced& object);
inline size_t hollow_head() { return 2 * os::page_size(); }
// Moves pages of a span to addresses of ours, and leaves their place closed. On failure they stay,
// and `to` is closed.
[[nodiscard]] bool move_pages(Fenced& from, const Extent& pages, uintptr_t to);
// Takes the guard off one page. Lock-free.
[[nodiscard]] bool open_one_page(Fenced& object, uintptr_t pointer);

// These three are called under the page lock.

void release_closed_pages(Fenced& object, const Extent& pages);
// Leaves a closed span as its address pool expects it. False if that could not be done.
[[nodiscard]] bool clear_fence(Fenced& object);
// alias: gives a closed span a tag that the last objects on its pages did not have.
[[nodiscard]] bool choose_view(Fenced& object);

// alias: lays the guards again, in a child whose views are new.
void restore_fence(Fenced& object);

}  // namespace sticky::heap
