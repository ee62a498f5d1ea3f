// Plots: the pages of one object, with something inaccessible on each side.
//
//   extent   | guard | open ................ | guard, and room to grow ........ |
//
// A plot that stands apart has only `open` mapped. One in the commons has the rest closed by guard
// markers, or else by a protection, or else, for want of both, not at all. Pages never pass from
// one plot to another but by move_plot(), which serves the realloc of one object.
#pragma once

#include "heap/map/span.h"
#include "tag/carrier.h"

namespace sticky::heap {

// The pointer by which the heap reaches an address of a plot.
STICKY_INLINE uintptr_t in_view(const Plot& plot, uintptr_t address) {
  return plot.ground == Ground::window ? tag::with_tag(address, plot.own_tag) : address;
}

// These need the page lock.

// For a new plot, whose pages at `open` are mapped. `fresh` ones are known to be zero.
[[nodiscard]] bool start_plot(Plot& plot, const Extent& open, const Extent& fresh,
                              const Request& request);
// Gives a closed plot zeroed pages again.
[[nodiscard]] os::Outcome reopen_plot(Plot& plot, const Extent& open, const Request& request);
// Moves the end of `open`. The pages that it gains are zero.
[[nodiscard]] bool move_end(Plot& plot, uintptr_t end);
// Both stand apart. The pages of `from` take the place of those of `to`, and grow to `size` there.
// Either way one of them is closed afterwards: `from` on success, and `to` on failure.
[[nodiscard]] bool move_plot(Plot& from, Plot& to, size_t size);
// Makes a resting plot fit for its next object.
[[nodiscard]] bool wake_plot(Plot& plot, const Request& request);
// Leaves a closed plot's addresses as the commons or a claim expects them.
[[nodiscard]] bool clear_plot(Plot& plot);

// These are for a plot's owner.

// Ends its pages, and all that the program has attached to them. Where the program keeps its memory
// they are zeroed, and `accessible` says that they may stay so.
void close_plot(Plot& plot, bool accessible = false);
// For a plot that keeps its pages until wake_plot(). In a window its view is taken away.
void rest_plot(Plot& plot);
// Takes the guard off one page. Lock-free.
[[nodiscard]] bool breach_plot(Plot& plot, uintptr_t pointer);
// Lays the guards of a plot in the window again, in a child whose views are new.
void guard_plot_again(Plot& plot, bool resting);

}  // namespace sticky::heap
