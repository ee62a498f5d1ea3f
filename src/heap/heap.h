// The heap, as the layers above it see it. lookup.h has the queries by address, and threads/core.h
// the entry points of malloc and free.
#pragma once

#include <span>

#include "heap/object.h"
#include "tag/plan.h"

namespace sticky::heap {

// How samples and isolated objects lie on their own pages.
struct Isolation {
  size_t gap = 0;  // on each side of an isolated object; at least a page is taken
  size_t quarantine_bytes = 64 * kMiB;  // of address space
  size_t quarantine_length = 544;
  size_t most_objects = SIZE_MAX;
  bool samples_were_asked_for = false;
  bool packed = false;  // so many are expected that guard markers come before mappings
};

struct Settings {
  tag::Plan plans[kMaxDomains];
  size_t domain_count;
  bool keep_history;  // of each object: its origin and its stacks
  bool for_bounds;    // -fsticky=bounds code needs 16-byte redzones
  bool strict;
  const char* single_threaded = nullptr;  // libc's flag, if it has one
  Isolation isolation{};
  bool sweep = false;
  bool leaks = false;  // needs keep_history

  [[nodiscard]] bool scans() const { return sweep || leaks; }
};

// Once, after the carrier is chosen. False if there is no memory for it.
[[nodiscard]] bool start(const Settings& settings);
const tag::Plan& plan_of(Domain domain);

// Zeroed. Null if memory is exhausted, or if there are no guard pages for a request that has a use
// for them. Leaves errno alone, as everything here does.
void* allocate(const Request& request);
// Checks the guards of a live object that find() gave, and frees it.
void release(const Object& object, report::StackId stack);
// Changes a live object's size where it stands, and zeroes what it gains. False if it would have to
// move, or had better.
bool resize(const Object& object, const Request& request);

// For realloc: gives a large object a larger place by moving its pages. Null if it has to be
// copied. If there has been `no_room` for a copy, the heap gives up what it can for this.
void* regrow(const Object& object, const Request& request, bool no_room = false);

// Makes lookups in [start, start + size) ask `region`. Both numbers are multiples of kRegionUnit.
// These two work before start-up, and in a signal handler.
constexpr size_t kRegionUnit = 64 * kKiB;
[[nodiscard]] bool add_region(uintptr_t start, size_t size, const Region& region);
void remove_region(uintptr_t start, size_t size);

// For a fenced object whose pages a higher layer closes: until they are open again, it has no room.
void note_closed(const Object& object, bool closed);

// While an object is pinned, its free and realloc take the runtime's slow path. Pins are counted.
void pin(const Object& object);
void unpin(const Object& object);

// mte and alias: gives a live object another tag, and returns the pointer that now works. The
// object must have its own tag back before it is freed. 0 if its memory cannot carry tags.
uintptr_t retag(const Object& object, unsigned tag);

// Returns memory that has lain unused. The runtime calls it every few hundred allocations.
void tick();
// Returns all the memory it can to the system. True if there was any.
bool trim();
// For a program that must take no page faults, or has pinned its buffers: an address keeps its
// page, and nothing goes back but by trim().
void keep_memory(bool keep);
// Large objects of this size or more are unmapped at every free.
void limit_busy_sizes(size_t size);
// Before the program gives advice on a range, protects it or locks it; or, with `replaced`, maps
// something over it. Async-signal-safe.
void note_alteration(uintptr_t start, size_t size, bool replaced);
// Whether the calling thread has been interrupted inside the heap, which it then must not call.
bool is_interrupted();

// For on_error=log, in the handler of a fault on a fenced object's guard or freed pages: makes the
// page at `pointer` accessible for good. False if it is no such page.
bool open_for_logging(uintptr_t pointer);
// Checks every guard and every free slot. Other threads may run.
void check_everything();

struct Statistics {
  size_t objects;          // live
  size_t allocated_bytes;  // what they could hold: their sizes, rounded up to their classes
  size_t large_objects;    // the part of those two that has pages of its own for its size
  size_t large_bytes;
  size_t active_bytes;    // slabs in use and large objects
  size_t spare_bytes;     // free, but not yet returned to the system
  size_t mapped_bytes;    // address space
  size_t metadata_bytes;  // the heap's own
  size_t purged_bytes;    // returned to the system so far
  size_t sweeps;
  uint64_t sweep_ms;
  size_t waiting_bytes;   // freed, and not yet released by a sweep
  size_t retained_bytes;  // the part of those that the last one found pointed at
};
Statistics statistics();
// Whether little is left of Isolation::most_objects, or of the means to make guard pages.
bool guard_pages_are_scarce();

// Before a sandbox, which may not even allow the warning that a sweep would give there.
void expect_fewer_roots();

// A live object that no root leads to. It is `indirect` if another such points at it.
struct Lost {
  uintptr_t address;
  size_t size;
  report::StackId stack;
  bool indirect;
};
// Of the calling thread's stack, only the part from `stack` up counts. Returns null, or why some
// roots cannot be read.
const char* find_leaks(uintptr_t stack, std::span<Lost>& lost);
// Makes an object a root.
void exempt_from_leaks(uintptr_t pointer);

// Checks every structure, and returns the first broken rule or null. Other threads may run.
const char* validate();

}  // namespace sticky::heap
