// The plots of fenced objects: where a new one comes from, and how long a freed one waits.
//
// A freed object's addresses wait in a quarantine, inaccessible, so that stale pointers fault and
// can be explained. Then they stay bound to their size class, which costs nothing for a plot that
// stands apart, or go back to the commons.
#pragma once

#include "heap/large/busy.h"
#include "heap/roots.h"

namespace sticky::heap {

// Used under the page lock.
class FencedPool {
 public:
  // No request is larger, which bounds the map of one object and keeps sums from overflowing.
  static constexpr size_t kLargestObject = size_t{1} << 42;

  // A vacant object whose plot has `bytes` open and zero, and `room` behind them; or null.
  Fenced* take(const Request& request, size_t bytes, size_t room);
  // Takes a dying object, whose plot is closed unless it is tolerated.
  void give(Fenced& object, bool was_resting = false);
  // Takes a vacant object whose plot is closed.
  void retire(Fenced& object);
  // For want of memory: ends the quarantine of the plots that hold any, and unbinds them.
  void give_up_addresses();

  // Makes a freed object wait for a sweep, if there is one, among whose bytes it counts as so many.
  static void await_sweep(Fenced& object, size_t bytes);
  // Nothing points at it.
  void note_swept(Fenced& object);

  // Counts objects and their bytes as they come and go. Needs no lock.
  void count(const Fenced& object, long objects, size_t bytes);

  // For a walk that is done a little at a time. It moves on from an object that goes.
  Fenced* cursor;
  void rewind() { cursor = all_.front(); }
  template <typename Visit>
  void for_each(Visit visit) const {
    all_.for_each(visit);
  }
  void add_statistics(Statistics& total) const;
  [[nodiscard]] bool is_scarce() const;
  [[nodiscard]] const char* validate() const;

  BusySizes busy;

 private:
  // The objects of one use.
  struct Group {
    size_t live;
    size_t live_bytes;
    SpanList<Fenced> quarantine;
    size_t waiting;
    size_t waiting_bytes;
  };
  // Four for each doubling.
  static constexpr size_t kPlotClasses = 4 * std::bit_width(8 * kLargestObject / kUnit);

  Group& group_of(Use use) { return groups_[static_cast<size_t>(use)]; }
  SpanList<Fenced>& bound_to(Use use, Domain domain, Ground ground, size_t size);
  Fenced* take_from(Ground ground, const Request& request, size_t bytes, size_t room);
  void leave_quarantine(Fenced& object);
  void dissolve(Fenced& object);

  AllSpans<Fenced> all_;
  Group groups_[4];
  SpanList<Fenced> bound_[3][2][kPlotClasses];  // by ground and by isolation
};

STICKY_INLINE FencedPool& fenced_pool() { return *roots.fenced; }

}  // namespace sticky::heap
