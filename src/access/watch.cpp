#include "access/watch.h"

#include <array>
#include <cerrno>
#include <utility>

#include "access/access.h"
#include "access/debug_registers.h"
#include "access/table_lock.h"
#include "heap/lookup.h"
#include "os/text.h"
#include "report/unwind.h"
#include "tag/carrier.h"

namespace sticky::access::watches {
namespace {

STICKY_TLS bool in_callback = false;
// The epoch in which this thread last gave a fault a second try.
STICKY_TLS uint32_t retried_epoch = 0;

// The table's lock, for code that is not in one of the two handlers.
struct QuietlyLocked {
  MaskedSignals quiet{kQuietMask};
  os::Locked<os::Lock> locked{watch_table.lock};
};

Range tagged_range_of(const heap::Object& object) {
  return {object.start, object.start + object.size};
}

// Under the table's lock, for a range that is no longer in it. Its first and last units may still
// serve other watches.
void disarm_unused(Range range) {
  Range units = range.widened_to(trap::unit());
  if (watch_table.covers(range.start)) units.start += trap::unit();
  if (watch_table.covers(range.end - 1)) units.end -= trap::unit();
  if (!units.empty()) trap::disarm(units);
  store_relaxed(watch_table.epoch, watch_table.epoch + 1);
}

struct Found {
  Range range;  // empty if there is none
  Watch watch;
};

// The lowest watch, of either kind, that overlaps `range`.
Found first_in(Range range) {
  const auto* const entry = watch_table.ranges.first_in(range);
  const auto* const piece = debug_registers::first_in(range);
  if (piece != nullptr && (entry == nullptr || piece->range.start < entry->start))
    return {piece->whole, piece->watch};
  return entry != nullptr ? Found{*entry, entry->value} : Found{};
}

// Under the table's lock. Registers are for objects that share their pages: only there do they
// spare anybody. On a page that is armed already they would not.
int arm(Range range, const heap::Object& object, const Watch& watch) {
  if (!has_own_pages(object) && !watch_table.covers(range.start) &&
      !watch_table.covers(range.end - 1) && debug_registers::add(range, watch))
    return 0;
  if (!RangeMap<Watch>::reserve(1)) return ENOMEM;
  store_release(watch_table.epoch, watch_table.epoch + 1);
  if (!trap::arm(range.widened_to(trap::unit()), object)) {
    disarm_unused(range);
    return ENOMEM;
  }
  watch_table.ranges.insert(range, watch);
  return 0;
}

void erase(Range range) {
  const QuietlyLocked locked;
  if (debug_registers::first_in(range) != nullptr) return debug_registers::remove(range);
  watch_table.ranges.cut(range);
  disarm_unused(range);
}

// Calls the callback of each watch that the access overlaps. No lock is held meanwhile.
void notify(const Touch& touch, uintptr_t pc) {
  for (Range rest = touch.range; !rest.empty();) {
    watch_table.lock.lock();
    const auto [whole, watch] = first_in(rest);
    watch_table.lock.unlock();
    const Range part = whole.within(rest);
    if (part.empty()) return;
    rest.start = part.end;
    // What begins in another object is a string function's vector, reading past the end of that.
    if (touch.range.start < watch.object) continue;

    trap::enable_for_thread(false);
    watch.callback(pointer_to(part.start), pointer_to(pc), touch.is_write ? 1 : 0, watch.context);
    trap::enable_for_thread(true);
  }
}

// While one of these lasts, this thread's accesses are not reported.
class Reporting {
 public:
  Reporting() { in_callback = true; }
  ~Reporting() {
    in_callback = false;
    errno = errno_;
  }
  Reporting(const Reporting&) = delete;
  Reporting& operator=(const Reporting&) = delete;

 private:
  int errno_ = errno;
};

void set_contents(Range range, std::optional<uint64_t> contents) {
  const os::Locked locked(watch_table.lock);
  for (auto& piece : debug_registers::pieces) {
    if (!piece.range.within(range).empty()) piece.contents = contents;
  }
}

// Gives those bytes of a piece that lie in `part` the values that they have in `contents`. Returns
// what the whole piece held.
uint64_t exchange_part(Range piece, Range part, uint64_t contents) {
  const uint64_t before = debug_registers::load(piece);
  uint64_t mask = 0;
  for (uintptr_t at = piece.start; at < piece.end; at++)
    mask |= part.holds(at) ? uint64_t{0xff} << (8 * (at - piece.start)) : 0;
  debug_registers::store(piece, (before & ~mask) | (contents & mask));
  return before;
}

// A debug register traps after the access. A callback is to see the bytes from before a write, so
// they are put back meanwhile, unless there is another thread that could notice.
void notify_afterwards(const Touch& touch, uintptr_t pc) {
  if (!touch.is_write) return notify(touch, pc);
  watch_table.lock.lock();
  auto pieces = std::to_array(debug_registers::pieces);
  watch_table.lock.unlock();
  const bool alone = debug_registers::process_has_one_thread();
  const auto exchange_all = [&] {
    for (auto& [range, whole, watch, contents] : pieces) {
      if (alone && contents && !range.within(touch.range).empty())
        contents = exchange_part(range, touch.range, *contents);
    }
  };
  exchange_all();
  notify(touch, pc);
  exchange_all();
  for (const auto& piece : pieces) {
    if (piece.range.within(touch.range).empty()) continue;
    set_contents(piece.range,
                 alone ? std::optional(debug_registers::load(piece.range)) : std::nullopt);
  }
}

bool is_armed(Range units) {
  const os::Locked locked(watch_table.lock);
  return watch_table.ranges.first_in(units) != nullptr;
}

// Another thread may have ended the watch since the fault, and then a second try succeeds.
bool deserves_retry() {
  const auto epoch = static_cast<uint32_t>(load_relaxed(watch_table.epoch));
  return std::exchange(retried_epoch, epoch) != epoch;
}

}  // namespace

int add(Range range, const heap::Object& object, WatchCallback* callback, void* context) {
  if (callback == nullptr || !first_in(range).range.empty()) return EINVAL;
  const QuietlyLocked locked;
  return arm(range, object, {callback, context, object.start});
}

int remove(Range range) {
  if (first_in(range).range != range) return EINVAL;
  erase(range);
  return 0;
}

bool any_in(const heap::Object& object) { return !first_in(tagged_range_of(object)).range.empty(); }

void drop(const heap::Object& object) {
  while (any_in(object)) erase(first_in(tagged_range_of(object)).range);
}

void resume_in_child() {
  watch_table.lock = {};
  if (tag::roots.carrier == tag::Carrier::mte || first_in({0, UINTPTR_MAX}).range.empty()) return;
  // In `alias` the child has new mappings. Elsewhere, a thread that did not come along may have had
  // a page open.
  const QuietlyLocked locked;
  bool complete = true;
  heap::Object object;
  watch_table.ranges.for_each_in({0, UINTPTR_MAX}, [&](Range range, const Watch& watch) {
    if (heap::find(watch.object, object))
      complete &= trap::arm(range.widened_to(trap::unit()), object);
  });
  // The registers were those of the parent's threads.
  const auto inherited = std::to_array(debug_registers::pieces);
  debug_registers::forget_in_child();
  for (const auto& piece : inherited) {
    if (!piece.range.empty() && first_in(piece.whole).range.empty() &&
        heap::find(piece.watch.object, object))
      complete &= arm(piece.whole, object, piece.watch) == 0;
  }
  if (!complete) os::say("a watch is lost in this child, because its page could not be protected");
}

bool handle_fault(siginfo_t& info, ucontext_t& context) {
  if (load_acquire(watch_table.epoch) == 0) return false;
  if (trap::continue_step(info, context)) return true;
  const uintptr_t address = trap::address_of_fault(info);
  if (address == 0) return false;
  // The handler's return puts the mask back. Any sooner, and another handler could begin a step of
  // its own on top of this one.
  const uint64_t mask = os::set_signal_mask(kQuietMask);
  const Range units = trap::units_of_fault(address, context);
  Touches touches{};
  if (!is_armed(units) || !trap::find_touches(info, context, touches)) {
    os::set_signal_mask(mask);
    return deserves_retry();
  }
  if (!in_callback) {
    const Reporting reporting;
    for (const Touch& touch : touches.each) {
      notify(touch, report::Registers::of(&context).pc);
      if (touch.is_write) set_contents(touch.range, std::nullopt);
    }
  }

  const os::Locked locked(watch_table.lock);
  if (watch_table.ranges.first_in(units) != nullptr && !trap::begin_step(context, address))
    os::give_up("cannot step over a watched access: no memory or no mapping is left");
  return true;
}

bool handle_trap(const siginfo_t& info, ucontext_t& context) {
  if (trap::continue_step(info, context)) return true;
  if (!debug_registers::is_hit(info)) return false;
  if (in_callback) return true;
  os::set_signal_mask(kQuietMask);  // until the handler returns
  watch_table.lock.lock();
  const uintptr_t address = address_of(info.si_addr);
  const auto* const piece = debug_registers::first_in({address, address + 1});
  const Range range = piece != nullptr ? piece->range : Range{};
  watch_table.lock.unlock();
  if (range.empty()) return true;  // the watch has ended meanwhile
  uintptr_t pc = 0;
  const Touch touch{trap::touched_before(context, range, pc), debug_registers::is_write(info)};
  const Reporting reporting;
  notify_afterwards(touch, pc);
  return true;
}

}  // namespace sticky::access::watches

namespace sticky::access {

bool is_trapped(uintptr_t pointer, size_t size) {
  if (size == 0 || watch_table.ranges.empty() || heap::span_at(pointer) == nullptr) return false;
  const MaskedSignals quiet(kQuietMask);
  return watches::is_armed(Range{pointer, pointer + size}.widened_to(trap::unit()));
}

}  // namespace sticky::access
