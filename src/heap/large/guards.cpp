#include "heap/large/guards.h"

#include "heap/large/fenced.h"
#include "heap/pages/plot.h"
#include "heap/slabs/damage.h"
#include "os/libc.h"
#include "report/report.h"
#include "tag/pattern.h"

namespace sticky::heap {
namespace {

using report::Kind;

// Behind an object whose guard page is further away. Each step of realloc checks and moves them.
constexpr size_t kGuardBytesBeforeRoom = 256;

// Visits the runs of guard bytes behind the object. Under MTE, those in its last granule have its
// tag.
template <typename Visit>
void each_rear_guard(const Fenced& object, Visit visit) {
  const Extent block = object.block();
  const uintptr_t tagged_end =
      align_up(block.base + std::max<size_t>(block.size, 1), tag::kGranule);
  visit({tag::with_tag(block.end(), object.own_tag), tagged_end - block.end()});
  visit({in_view(object, tagged_end), guarded_block(object).end() - tagged_end});
}

Extent front_guard(const Fenced& object) {
  const uintptr_t start = guarded_block(object).base;
  return {in_view(object, start), object.block().base - start};
}

Object as_live(const Fenced& object) {
  Object subject = describe(object);
  subject.freed = false;
  subject.freed_at = 0;
  return subject;
}

// The damaged byte that is nearest to the object, or 0.
uintptr_t nearest_damage(const Extent& run, uint64_t pattern, bool in_front) {
  uintptr_t damaged = tag::find_damage(run.base, run.size, pattern);
  for (uintptr_t at = damaged; in_front && at != 0 && at < run.end(); at++) {
    if (!tag::byte_holds(at, pattern)) damaged = at;
  }
  return damaged;
}

// A program that closes the pages of its object, or maps others there, takes the guard bytes on the
// first and the last with them.
bool is_out_of_reach(const Fenced& object, const Extent& run) {
  const Alteration alteration = load_relaxed(object.alteration);
  return alteration == Alteration::replaced ||
         (alteration == Alteration::advised && !os::is_readable(run.base));
}

bool check_run(const Fenced& object, const Extent& run, bool in_front, const char* call) {
  if (!run || is_out_of_reach(object, run)) return true;
  const uintptr_t damaged = nearest_damage(run, object.guard, in_front);
  if (damaged == 0 || call == nullptr) return damaged == 0;
  const Kind on_heap = in_front ? Kind::heap_underflow : Kind::heap_overflow;
  const Kind on_stack = in_front ? Kind::stack_buffer_underflow : Kind::stack_buffer_overflow;
  report_write(object.variable != nullptr ? on_stack : on_heap, as_live(object), damaged, call);
  tag::fill(run.base, run.size, object.guard);
  return false;
}

// Pads are zero, so that a string which lacks its terminator ends in them.
bool check_pad(const Fenced& object, bool in_front, const char* call) {
  const uintptr_t start = in_front ? object.block().base : object.first + object.size;
  const uintptr_t damaged = nearest_damage({start, object.pad}, 0, in_front);
  if (damaged == 0 || call == nullptr) return damaged == 0;
  log_tolerated(object, {.kind = in_front ? Kind::heap_underflow : Kind::heap_overflow,
                         .access = report::Access::write,
                         .address = damaged,
                         .subject = as_live(object),
                         .found_by = call});
  return false;
}

}  // namespace

Extent guarded_block(const Fenced& object) {
  const Extent block = object.block();
  const size_t slack = object.open.end() - block.end();
  return Extent::between(block.base - std::min(block.base - object.open.base, os::page_size()),
                         block.end() + (slack > os::page_size() ? kGuardBytesBeforeRoom : slack));
}

void lay_guards(Fenced& object) {
  object.guard = tag::draw_pattern();
  tag::fill(front_guard(object).base, front_guard(object).size, object.guard);
  lay_rear_guard(object);
}

void lay_rear_guard(const Fenced& object) {
  each_rear_guard(object, [&](const Extent& run) { tag::fill(run.base, run.size, object.guard); });
}

bool check_rear_guard(const Fenced& object, const char* call) {
  bool whole = true;
  each_rear_guard(object, [&](const Extent& run) { whole &= check_run(object, run, false, call); });
  return whole;
}

bool check_guards(const Fenced& object, const char* call) {
  bool whole = check_rear_guard(object, call);
  whole &= check_run(object, front_guard(object), true, call);
  for (const bool in_front : {false, true}) whole &= check_pad(object, in_front, call);
  return whole;
}

void expect_zero(const Extent& range, Kind kind, const Object& subject, const char* call) {
  const uintptr_t damaged = tag::find_damage(range.base, range.size, 0);
  if (damaged == 0) return;
  report_write(kind, subject, damaged, call);
  os::set_bytes(pointer_to(range.base), 0, range.size);
}

void log_tolerated(const Fenced& object, report::Fault fault) {
  const unsigned kind = 1U << static_cast<unsigned>(fault.kind);
  fault.harmless = true;
  if ((__atomic_fetch_or(&object.logged, kind, __ATOMIC_RELAXED) & kind) == 0) report::raise(fault);
}

}  // namespace sticky::heap
