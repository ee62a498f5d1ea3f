#include "heap/fenced/fenced.h"

#include <utility>

#include "heap/fenced/fence.h"
#include "heap/fenced/pool.h"
#include "heap/slabs/damage.h"
#include "heap/space/space.h"
#include "os/clock.h"
#include "os/random.h"
#include "report/report.h"
#include "tag/alias.h"
#include "tag/mte.h"
#include "tag/pattern.h"

namespace sticky::heap {
namespace {

// Behind a growing object, whose guard page is further away.
constexpr size_t kGuardBytesOfGrowth = 256;

uintptr_t own_pointer(const Fenced& object, uintptr_t address) {
  return tag::with_tag(address, object.own_tag);
}

// Visits the runs of guard bytes behind the object. Under MTE, those in its last granule have its
// tag.
template <typename Visit>
void each_rear_guard(const Fenced& object, Visit visit) {
  const Extent block = object.block();
  const size_t slack = object.open.end() - block.end();
  const uintptr_t end = block.end() + (slack > os::page_size() ? kGuardBytesOfGrowth : slack);
  const uintptr_t tagged_end =
      align_up(block.base + std::max<size_t>(block.size, 1), tag::kGranule);
  visit(own_pointer(object, block.end()), tagged_end - block.end());
  visit(in_view(object, tagged_end), end - tagged_end);
}

Extent front_guard(const Fenced& object) {
  return {in_view(object, object.open.base), object.block().base - object.open.base};
}

bool check_run(const Fenced& object, const Extent& run, bool in_front, const char* call) {
  using report::Kind;
  uintptr_t damaged = tag::find_damage(run.base, run.size, object.guard);
  if (damaged == 0 || call == nullptr) return damaged == 0;
  // The byte nearest to the object is the one to name.
  for (uintptr_t at = damaged; in_front && at < run.end(); at++) {
    if (!tag::byte_holds(at, object.guard)) damaged = at;
  }
  const Kind on_heap = in_front ? Kind::heap_underflow : Kind::heap_overflow;
  const Kind on_stack = in_front ? Kind::stack_buffer_underflow : Kind::stack_buffer_overflow;
  Object subject = describe(object);
  subject.freed = false;
  subject.freed_at = 0;
  report_write(object.variable != nullptr ? on_stack : on_heap, subject, damaged, call);
  tag::fill(run.base, run.size, object.guard);
  return false;
}

bool check_rear_guard(const Fenced& object, const char* call) {
  bool whole = true;
  each_rear_guard(object, [&](uintptr_t start, size_t size) {
    whole &= check_run(object, {start, size}, false, call);
  });
  return whole;
}

void log_write(const Fenced& object, report::Kind kind, uintptr_t address, const char* call) {
  Object subject = describe(object);
  subject.freed = false;
  subject.freed_at = 0;
  log_tolerated(object, {.kind = kind,
                         .access = report::Access::write,
                         .address = address,
                         .subject = subject,
                         .found_by = call});
}

// Pads are zero, so that a string which lacks its terminator ends in them.
bool check_pads(const Fenced& object, const char* call) {
  const uintptr_t behind = tag::find_damage(object.first + object.size, object.pad, 0);
  uintptr_t before = tag::find_damage(object.block().base, object.pad, 0);
  if (call != nullptr && behind != 0) log_write(object, report::Kind::heap_overflow, behind, call);
  if (call != nullptr && before != 0) {
    for (uintptr_t at = before; at < object.first; at++)
      before = tag::byte_holds(at, 0) ? before : at;
    log_write(object, report::Kind::heap_underflow, before, call);
  }
  return behind == 0 && before == 0;
}

// A page that reads as zero needs no store, and so stays without memory if it had none.
void clear_written_pages(const Fenced& object, const Extent& pages) {
  const size_t page = os::page_size();
  uintptr_t run = in_view(object, pages.base);
  const uintptr_t end = run + pages.size;
  // A glance at every page of a filled block would cost a miss each, ahead of the stores.
  constexpr size_t kStride = 64 * kKiB;
  for (uintptr_t at = run; at < end;) {
    if (!tag::is_zero(at, page)) {
      at += tag::word_at(std::min(at + kStride, end) - 8) != 0 ? kStride : page;
      continue;
    }
    if (run != at) os::set_bytes(pointer_to(run), 0, at - run);
    run = at += page;
  }
  os::set_bytes(pointer_to(run), 0, end - run);
}

// A page of zeroes may have been written all the same. A sandbox may kill a caller of mincore, but
// a read that takes no fault tells as much. Since our own reads have that effect too, the doubt is
// granted only so many times in a row.
bool seems_used(Fenced& object, uintptr_t page, bool& doubted) {
  constexpr uint64_t kFastestFault = 300;
  constexpr unsigned kMostDoubts = 32;
  __builtin_prefetch(pointer_to(page));
  (void)os::ticks();
  const bool backed =
      os::nanoseconds_to([&] { (void)*pointer_to<volatile char>(page); }) < kFastestFault;
  if (!tag::is_zero(page, os::page_size())) return true;
  doubted |= backed;
  return backed && object.doubts < kMostDoubts;
}

// A cheap guess at how much of an object the program has used, from a few reads at doubling
// distances. To keep those pages and to discard them are both safe.
size_t bytes_in_use(Fenced& object) {
  const size_t first_probe = std::max(32 * kKiB, os::page_size());
  const size_t size = object.open.size;
  bool doubted = false;
  size_t used = 0;
  // A read takes a fault, so where the last object was barely used, one is made only now and then.
  if (object.hollow && tag::is_zero(object.open.base + hollow_head() - 64, 64) &&
      os::random() % 8 != 0) {
    return 0;
  }
  // Never the last page, which holds guard bytes.
  for (size_t probe = first_probe; used < size && first_probe < size / 2; probe *= 2) {
    const size_t offset = std::min(probe, align_down(size - (size / 4), os::page_size()));
    if (!seems_used(object, in_view(object, object.open.base + offset), doubted)) {
      used = used == 0 ? 0 : offset;
      break;
    }
    used = offset < probe ? size : offset;
  }
  object.doubts = doubted ? object.doubts + 1 : 0;
  return used;
}

// Under MTE a tag makes a guarded object's other end as exact as that of an ordinary object. What
// the heap leaves untagged, because a program may discard or remap its pages, is untagged here too.
unsigned choose_tag(const Request& request) {
  if (!carried_by(tag::Carrier::mte) || request.use == Use::large ||
      request.use == Use::tolerated || request.size > kLargestSlot ||
      request.alignment < tag::kGranule || request.alignment >= os::page_size()) {
    return 0;
  }
  const tag::Plan& plan = plan_of(request.domain);
  const unsigned first = std::max<unsigned>(plan.first, 1);
  const unsigned end = plan.first + plan.count;
  return first < end ? first + static_cast<unsigned>(os::random() % (end - first)) : 0;
}

void abandon(Fenced& object) {
  close_pages(object, object.open, 0);
  const os::Locked locked(space().lock);
  fenced_pool().cancel(object);
}

// A span whose open pages are zero, with `offset` bytes before the object's block. It is not live.
Fenced* prepare(const Request& request, size_t offset, size_t block_size, bool may_inherit) {
  const size_t bytes = align_up(std::max<size_t>(offset + block_size, 1), os::page_size());
  Fenced* object = nullptr;
  size_t dirty = 0;
  {
    const os::Locked locked(space().lock);
    object = fenced_pool().take(request, bytes, may_inherit, dirty);
    if (object == nullptr) return nullptr;
    object->pad = (block_size - request.size) / 2;
    object->first = object->open.base + offset + object->pad;
    object->size = request.size;
    object->history = {request.stack, 0, request.origin};
    object->variable = request.use != Use::large ? request.variable : nullptr;
    object->at_front = request.at_front;
    // A program that asks for whole pages may map something else over them.
    object->private_pages = request.alignment < os::page_size();
    if (object->fence == Fence::view && !choose_view(*object)) {
      release_closed_pages(*object, object->open);
      fenced_pool().cancel(*object);
      return nullptr;
    }
  }
  if (!open_pages(*object)) {
    abandon(*object);
    return nullptr;
  }
  clear_written_pages(*object, {object->open.base, dirty});
  if (object->hollow)
    clear_written_pages(*object, {object->open.end() - os::page_size(), os::page_size()});
  return object;
}

void publish(Fenced& object) {
  // Checks of a tolerated object take the slow path, which knows of its pads and can log.
  if (object.use == Use::tolerated) return;
  store_relaxed(object.live_size, object.size);
  store_release(object.live_pointer, tag::with_tag(object.first, object.tag));
}

void* bring_to_life(Fenced& object) {
  object.guard = tag::draw_pattern();
  tag::fill(front_guard(object).base, front_guard(object).size, object.guard);
  lay_rear_guard(object);
  const os::Locked locked(space().lock);
  object.live = true;
  publish(object);
  fenced_pool().account(object, 1);
  return pointer_to(own_pointer(object, object.first));
}

// Returns the pages that it holds, open or kept; or none, if another thread got there first.
Extent end_life(Fenced& object, report::StackId stack) {
  const os::Locked locked(space().lock);
  if (!std::exchange(object.live, false)) return {};
  store_release(object.live_pointer, kNoLivePointer);
  object.history.freed_at = stack;
  fenced_pool().account(object, -1);
  return {object.open.base, object.open.size + fenced_pool().keep(object, {}).size};
}

void queue_freed(Fenced& object, const Extent& held, size_t keep, bool barely_used = false) {
  object.hollow = barely_used && held.size == object.open.size && close_hollow(object);
  const bool closed = object.hollow || object.use == Use::tolerated || !held;
  const Extent kept = closed ? Extent{} : close_pages(object, held, keep);
  const os::Locked locked(space().lock);
  fenced_pool().keep(object, kept);
  fenced_pool().give(object);
}

// Opens or closes pages for a new size, and returns those of the new ones that hold old data. While
// it grows in small steps, an object gets an eighth more, so that most steps need no system call.
bool refit_pages(Fenced& object, size_t size, bool stretch, Extent& dirty) {
  const size_t page = os::page_size();
  const uintptr_t old_end = object.open.end();
  const uintptr_t exact = align_up(object.first + size, page);
  const bool in_steps = size > object.size && size - object.size < size / 16;
  const uintptr_t roomy =
      in_steps ? std::max(exact, align_down(object.first + size + (size / 8), page)) : exact;
  const os::Locked locked(space().lock);
  if (exact + page > object.extent.end() &&
      !(stretch && (fenced_pool().stretch(object, roomy + page) ||
                    fenced_pool().stretch(object, exact + page)))) {
    return false;
  }
  if (exact < old_end && object.kept) release_closed_pages(object, fenced_pool().keep(object, {}));
  if (!move_open_end(object, std::min(roomy, object.extent.end() - page)) &&
      (roomy == exact || !move_open_end(object, exact))) {
    return false;
  }
  const uintptr_t end = object.open.end();
  dirty = Extent::between(old_end, object.spoilt ? end : std::min(end, object.kept.end()));
  fenced_pool().keep(object, Extent::between(end, object.kept.end()));
  space().note_growth(Extent::between(old_end, end).size - dirty.size);
  return true;
}

}  // namespace

Object describe(const Fenced& object) {
  Object result;
  result.start = tag::with_tag(object.first, object.tag);
  result.size = load_relaxed(object.size);
  result.freed = !object.live;
  result.domain = object.domain;
  result.isolated =
      object.use == Use::large ? object.domain != kOrdinaryDomain : object.use != Use::sample;
  result.pinned = true;
  result.use = object.use;
  result.at_front = object.at_front;
  result.pad = object.pad;
  object.history.add_to(result);
  if (const Variable* const variable = object.variable) {
    result.storage = report::Storage::stack;
    result.name = variable->name;
    result.file = variable->file;
    result.line = variable->line;
  }
  return result;
}

void log_tolerated(const Fenced& object, report::Fault fault) {
  const unsigned kind = 1U << static_cast<unsigned>(fault.kind);
  fault.harmless = true;
  if ((__atomic_fetch_or(&object.logged, kind, __ATOMIC_RELAXED) & kind) == 0) report::raise(fault);
}

void lay_rear_guard(const Fenced& object) {
  each_rear_guard(object,
                  [&](uintptr_t start, size_t size) { tag::fill(start, size, object.guard); });
}

bool check_guards(const Fenced& object, const char* call) {
  const bool whole_behind = check_rear_guard(object, call);
  return check_run(object, front_guard(object), true, call) && whole_behind &&
         (object.pad == 0 || check_pads(object, call));
}

void* allocate_fenced(const Request& request) {
  if (request.size > FencedPool::kLargestObject || request.alignment > FencedPool::kLargestObject)
    return nullptr;
  const size_t page = os::page_size();
  const size_t block_size = request.size + (2 * align_up(request.pad, request.alignment));
  // The block ends against the rear guard, as nearly as its alignment allows.
  const size_t used = std::max<size_t>(block_size, 1);
  const size_t offset =
      request.at_front ? 0
                       : align_down(align_up(used, page) - used, std::min(request.alignment, page));
  Fenced* const object = prepare(request, offset, block_size, true);
  if (object == nullptr) return nullptr;
  if (const unsigned tag = choose_tag(request)) {
    object->tag = object->own_tag = tag;
    tag::mte::store_tags(own_pointer(*object, object->first), align_up(used, tag::kGranule));
  }
  return bring_to_life(*object);
}

void release_fenced(Fenced& object, report::StackId stack) {
  const char* const call = object.variable != nullptr ? "return" : "free";
  const Object as_live = describe(object);
  const Extent held = end_life(object, stack);
  if (!held && object.use == Use::tolerated) {
    return log_tolerated(object, {.kind = report::Kind::double_free,
                                  .access = report::Access::free,
                                  .address = as_live.start,
                                  .subject = describe(object),
                                  .found_by = call});
  }
  if (!held) return report_racing_free(as_live, call);
  // A program may leave pages that are wholly its own protected.
  const bool readable = (object.size >= os::page_size() || !object.private_pages) &&
                        os::protect(in_view(object, object.open.base), object.open.size,
                                    protection_for(object.use, object.fence));
  check_guards(object, call);
  const bool judged = readable && object.use == Use::large && object.private_pages;
  size_t used = judged ? bytes_in_use(object) : 0;
  if (judged) {
    const os::Locked locked(space().lock);
    fenced_pool().note_use(object.open.size, used == object.open.size);
  }
  if (used == object.open.size || load_relaxed(space().keeps_memory)) used = held.size;
  const bool may_keep = FencedPool::may_keep(object, used);
  queue_freed(object, held, may_keep ? used : 0, may_keep && judged && used == 0);
}

bool resize_fenced(Fenced& object, size_t size, bool stretch) {
  const size_t old_size = object.size;
  if (object.use != Use::large || size > FencedPool::kLargestObject ||
      (size < old_size && (size < kLargestSlot / 2 || size < object.open.size / 8))) {
    return false;
  }
  check_rear_guard(object, "realloc");
  const uintptr_t old_end = object.open.end();
  const uintptr_t end = object.first + size;
  Extent dirty;
  const bool refit = size < old_size ? align_up(end, os::page_size()) != old_end : end > old_end;
  store_relaxed(object.resizing, true);
  const bool fits = !refit || refit_pages(object, size, stretch, dirty);
  if (fits) {
    if (dirty) clear_written_pages(object, dirty);
    const Extent gained = Extent::between(object.first + old_size, std::min(end, old_end));
    os::set_bytes(pointer_to(own_pointer(object, gained.base)), 0, gained.size);
    // Checked code lays the shadow of the new end when it gets there.
    if (load_relaxed(object.shaded)) {
      const size_t whole = align_down(std::min(size, old_size), tag::kGranule);
      tag::alias::unshade(object.first + whole, old_size - whole);
    }
    store_relaxed(object.size, size);
    fenced_pool().account_resize(size - old_size);
    lay_rear_guard(object);
    publish(object);
  }
  store_release(object.resizing, false);
  return fits;
}

void* regrow_fenced(Fenced& object, const Request& request) {
  if (object.use != Use::large || object.fence != Fence::mapping || !object.private_pages ||
      object.moves >= FencedPool::kMostMoves || request.size <= object.size ||
      request.size > FencedPool::kLargestObject || request.alignment > kMinAlignment) {
    return nullptr;
  }
  check_guards(object, "realloc");
  const size_t offset = object.first - object.open.base;
  Fenced* const grown = prepare(request, offset, request.size, false);
  if (grown == nullptr) return nullptr;
  const Extent pages{object.open.base, align_up(offset + object.size, os::page_size())};
  const Object old = describe(object);
  const Extent held = end_life(object, request.stack);
  if (!held) {
    report_racing_free(old, "realloc");
    abandon(*grown);
    return nullptr;
  }
  if (grown->fence == Fence::mapping && move_pages(object, pages, grown->open.base)) {
    // What was slack is now part of the object.
    os::set_bytes(pointer_to(grown->first + old.size), 0, pages.size - offset - old.size);
    grown->worn = true;
    grown->moves = object.moves + 1;
  } else {
    os::insist([&] { return open_pages(*grown); });
    os::copy_bytes(pointer_to(grown->first), pointer_to(object.first), old.size);
  }
  queue_freed(object, object.extent ? held : Extent{}, 0);
  return bring_to_life(*grown);
}

uintptr_t retag_fenced(Fenced& object, unsigned tag) {
  const uintptr_t pointer = tag::with_tag(object.first, tag);
  if (object.use != Use::large) return 0;
  if (object.fence == Fence::view) {
    const os::Locked locked(space().lock);
    if (tag != object.own_tag && !space().window.reopen(object.extent, 1U << tag)) return 0;
    if (load_relaxed(object.shaded)) tag::alias::unshade(object.first, object.size);
  } else {
    if (!os::protect(object.open.base, object.open.size, os::Protection::tagged)) return 0;
    tag::mte::store_tags(pointer, align_up(object.size, tag::kGranule));
  }
  object.tag = tag;
  publish(object);
  return pointer;
}

}  // namespace sticky::heap
