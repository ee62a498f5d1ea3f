#include "heap/large/fenced.h"

#include <utility>

#include "heap/large/guards.h"
#include "heap/large/pool.h"
#include "heap/pages/pages.h"
#include "heap/pages/plot.h"
#include "heap/slabs/damage.h"
#include "os/libc.h"
#include "tag/pattern.h"

namespace sticky::heap {
namespace {

using report::Kind;

// Makes the caller the owner of a live object. False if another call has it, or had.
bool seize(Fenced& object, Life next) {
  Life expected = Life::live;
  return __atomic_compare_exchange(&object.life, &expected, &next, false, __ATOMIC_ACQUIRE,
                                   __ATOMIC_RELAXED);
}

void publish(Fenced& object) {
  // Checks of a tolerated object take the slow path, which knows of its pads and can log.
  if (object.use == Use::tolerated) return;
  store_relaxed(object.live_size, object.size);
  store_release(object.live_pointer, tag::with_tag(object.first, object.tag));
}

void withdraw(Fenced& object, report::StackId stack) {
  store_release(object.live_pointer, kNoLivePointer);
  object.history.freed_at = stack;
  fenced_pool().count(object, -1, -object.size);
  add_relaxed(fenced_pool().busy.lent_bytes, -std::exchange(object.lent, 0));
  backing_of(object.ground).unshade(object.first, object.size);
}

// Addresses that realloc may grow into. They cost nothing unless they come from the commons.
size_t room_for(const Request& request) {
  return request.growing && request.use == Use::large ? 3 * request.size : 0;
}

// Gives a vacant object its place in the open pages, and all that tells it from the one before.
void place(Fenced& object, const Request& request, uintptr_t start) {
  object.pad = align_up(request.pad, request.alignment);
  object.first = start + object.pad;
  store_relaxed(object.size, request.size);
  object.history = {request.stack, 0, request.origin, request.exempt};
  object.variable = request.use != Use::large ? request.variable : nullptr;
  object.at_front = request.at_front;
  object.logged = 0;
  object.tag = object.own_tag;
}

void* bring_to_life(Fenced& object) {
  const uintptr_t pointer = tag::with_tag(object.first, object.tag);
  if (object.use != Use::large && object.tag != 0) {
    const size_t size = std::max<size_t>(object.size, 1);
    backing_of(object.ground).lay_tag(pointer, size, align_up(size, tag::kGranule));
  }
  lay_guards(object);
  fenced_pool().count(object, 1, object.size);
  publish(object);
  step(object, Life::vacant, Life::live);
  return pointer_to(pointer);
}

// These two are called under the page lock. `used_end` is set to the end of the pages that were in
// use.
Fenced* take_busy_block(const Request& request, size_t bytes, uintptr_t& used_end) {
  Fenced* const block = fenced_pool().busy.find(request);
  if (block == nullptr) return nullptr;
  fenced_pool().busy.remove(*block);
  step(*block, Life::resting, Life::vacant);
  const size_t lacking = bytes - std::min(bytes, block->open.size);
  const uintptr_t end = block->open.end();
  if (wake_plot(*block, request) && (lacking == 0 || move_end(*block, end + lacking))) {
    if (lacking != 0) pages().spare.note_growth(fenced_pool().busy.purged, lacking);
    used_end = end;
    block->lent = block->open.size - bytes;
    add_relaxed(fenced_pool().busy.lent_bytes, block->lent);
    return block;
  }
  close_plot(*block);
  fenced_pool().retire(*block);
  return nullptr;
}

// The pages of a block that will be kept are worth being huge ones.
Fenced* take_fresh_block(const Request& request, size_t bytes) {
  const bool will_be_kept = request.use == Use::large && fenced_pool().busy.is_kept(request.size);
  const bool huge = will_be_kept && bytes >= os::kHugePageSize / 2 && os::huge_pages_allowed();
  Request placed = request;
  if (huge) placed.alignment = std::max(request.alignment, os::kHugePageSize);
  Fenced* const object =
      fenced_pool().take(placed, bytes, will_be_kept ? 3 * bytes : room_for(request));
  if (huge && object != nullptr && object->ground == Ground::apart)
    os::prefer_huge_pages(object->open.base, bytes);
  return object;
}

// Whether a dying object is worth its pages. One look tells if the program has used a fair part of
// them. In a window a read makes a page, so there it must have used most.
bool is_worth_keeping(Fenced& object) {
  if (object.use != Use::large || object.domain != kOrdinaryDomain) return false;
  {
    const os::Locked locked(pages().lock);
    if (!fenced_pool().busy.count_free(object.open.size) || object.alteration != Alteration::none)
      return false;
  }
  constexpr size_t kLook = 256;
  const bool in_window = object.ground == Ground::window;
  const size_t offset = in_window ? object.size / 4 * 3 : object.size / 16;
  if (!tag::is_zero(in_view(object, align_up(object.first + offset, kLook)), kLook)) return true;
  // The trial goes by the program's pace, and would take a sweep's delays for page faults.
  if (in_window || roots.settings.sweep) return false;
  const os::Locked locked(pages().lock);
  return fenced_pool().busy.was_filled_with_zeroes(object.open.size);
}

void quarantine(Fenced& object) {
  const bool serves_again_at_once =
      keeps_memory() && object.use == Use::large && !roots.settings.sweep;
  if (object.use != Use::tolerated) close_plot(object, serves_again_at_once);
  const os::Locked locked(pages().lock);
  fenced_pool().give(object);
}

// Where the open pages are to end for a new size, or 0 if the object had better move. While it
// grows in small steps it gets an eighth more, so that most steps need no system call. What has
// room keeps it through a small shrink, and so does a busy block.
uintptr_t end_for(const Fenced& object, const Request& request) {
  const size_t page = os::page_size();
  const size_t size = request.size;
  const uintptr_t exact = align_up(object.first + size, page);
  const uintptr_t last = object.extent.end() - page;
  const BusySizes& busy = fenced_pool().busy;
  if (exact > object.open.end()) {
    if (exact > last || busy.find(request) != nullptr) return 0;
    const uintptr_t roomy = align_down(object.first + size + (size / 8), page);
    return request.in_steps ? std::clamp(roomy, exact, last) : exact;
  }
  const bool is_busy = busy.is_busy(object.open.size);
  const bool has_room = object.open.end() - (object.first + object.size) > page;
  const size_t most_room = std::max(size / 4, std::min(16 * size, BusySizes::kLargest));
  if ((is_busy || has_room) && size >= object.size / 4 * 3 &&
      object.open.end() - exact <= most_room)
    return object.open.end();
  return is_busy || size < kLargestSlot / 2 || size < object.open.size / 8 ? 0 : exact;
}

// Opens or closes pages for an object that is resizing.
bool refit(Fenced& object, const Request& request) {
  const os::Locked locked(pages().lock);
  const uintptr_t old_end = object.open.end();
  const uintptr_t end = end_for(object, request);
  const uintptr_t exact = align_up(object.first + request.size, os::page_size());
  if (end == 0 ||
      (end != old_end && !move_end(object, end) && (end == exact || !move_end(object, exact)))) {
    return false;
  }
  if (object.open.end() > old_end)
    pages().spare.note_growth(fenced_pool().busy.purged, object.open.end() - old_end);
  return true;
}

// Behind the object lie guard bytes up to `guarded_end`, then room up to `zero_end`, and then pages
// that were opened just now.
void change_size(Fenced& object, const Object& before, size_t size, uintptr_t guarded_end,
                 uintptr_t zero_end) {
  const size_t common = std::min(size, before.size);
  backing_of(object.ground)
      .unshade(object.first + align_down(common, tag::kGranule),
               before.size - align_down(common, tag::kGranule));
  store_relaxed(object.size, size);
  const Extent stale =
      Extent::between(object.first + common, std::min(guarded_end, object.open.end()));
  zero_written_pages(in_view(object, stale.base), stale.size);
  const Extent room = Extent::between(guarded_end, std::min(zero_end, guarded_block(object).end()));
  expect_zero({in_view(object, room.base), room.size}, Kind::heap_overflow, before, "realloc");
  fenced_pool().count(object, 0, size - before.size);
  lay_rear_guard(object);
  publish(object);
}

}  // namespace

Object describe(const Fenced& object) {
  Object result;
  result.start = tag::with_tag(object.first, object.tag);
  result.size = load_relaxed(object.size);
  result.freed = !object.is_live();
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

bool has_busy_block(const Request& request) {
  const os::Locked locked(pages().lock);
  return fenced_pool().busy.find(request) != nullptr;
}

void* allocate_fenced(const Request& request) {
  if (request.size > FencedPool::kLargestObject || request.alignment > FencedPool::kLargestObject)
    return nullptr;
  const size_t page = os::page_size();
  const size_t used =
      std::max<size_t>(request.size + (2 * align_up(request.pad, request.alignment)), 1);
  uintptr_t used_end = 0;
  Fenced* object = nullptr;
  {
    const os::Locked locked(pages().lock);
    object = take_busy_block(request, align_up(used, page), used_end);
    if (object == nullptr) object = take_fresh_block(request, align_up(used, page));
  }
  if (object == nullptr) return nullptr;
  const Object last = describe(*object);
  // It ends against the rear guard, as nearly as its alignment allows, unless it is to grow there.
  const bool at_front = request.at_front || (used_end != 0 && request.growing);
  place(*object, request,
        at_front ? object->open.base
                 : align_down(object->open.end() - used, std::min(request.alignment, page)));
  const Extent block = guarded_block(*object);
  const Extent old_part = Extent::between(block.base, std::min(block.end(), used_end));
  expect_zero({in_view(*object, old_part.base), old_part.size}, Kind::use_after_free, last,
              "malloc");
  return bring_to_life(*object);
}

void release_fenced(Fenced& object, const Object& found, report::StackId stack) {
  const char* const call = object.variable != nullptr ? "return" : "free";
  if (!seize(object, Life::dying)) {
    if (object.use != Use::tolerated) return report_racing_free(found, call);
    return log_tolerated(object, {.kind = Kind::double_free,
                                  .access = report::Access::free,
                                  .address = found.start,
                                  .subject = describe(object),
                                  .found_by = call});
  }
  withdraw(object, stack);
  check_guards(object, call);
  if (!is_worth_keeping(object)) return quarantine(object);
  const Extent block = guarded_block(object);
  zero_written_pages(in_view(object, block.base), block.size);
  const os::Locked locked(pages().lock);
  rest_plot(object);
  fenced_pool().await_sweep(object, object.open.size);
  step(object, Life::dying, Life::resting);
  fenced_pool().busy.add(object);
}

void purge_fenced(Fenced& object) {
  const size_t bytes = object.open.size;
  fenced_pool().busy.remove(object);
  step(object, Life::resting, Life::dying);
  expect_zero(object.open, Kind::use_after_free, describe(object), "malloc");
  close_plot(object);
  add_relaxed(pages().purged_bytes, bytes);
  pages().spare.note_purged(fenced_pool().busy.purged, bytes);
  fenced_pool().give(object, true);
}

bool resize_fenced(Fenced& object, const Object& found, const Request& request) {
  const size_t size = request.size;
  if (object.use != Use::large || size > FencedPool::kLargestObject) return false;
  if (!seize(object, Life::resizing)) return false;
  check_rear_guard(object, "realloc");
  const uintptr_t guarded_end = guarded_block(object).end();
  const uintptr_t old_end = object.open.end();
  const uintptr_t end = align_up(object.first + size, os::page_size());
  const bool fits =
      (size < object.size ? end == old_end : end <= old_end) || refit(object, request);
  if (fits) change_size(object, found, size, guarded_end, old_end);
  step(object, Life::resizing, Life::live);
  return fits;
}

void* regrow_fenced(Fenced& object, const Object& found, const Request& request) {
  if (object.use != Use::large || object.ground != Ground::apart || keeps_memory() ||
      request.size > FencedPool::kLargestObject || request.alignment > kMinAlignment ||
      !seize(object, Life::resizing)) {
    return nullptr;
  }
  check_guards(object, "realloc");
  const size_t offset = object.first - object.open.base;
  const size_t guarded_end = guarded_block(object).end() - object.open.base;
  const size_t old_bytes = object.open.size;
  const size_t bytes = align_up(offset + request.size, os::page_size());
  Fenced* grown = nullptr;
  {
    const os::Locked locked(pages().lock);
    FencedPool& pool = fenced_pool();
    if (bytes > old_bytes && pool.busy.find(request) == nullptr && may_stand_apart())
      grown = pool.take(request, os::page_size(), bytes + room_for(request));
    if (grown != nullptr && (grown->ground != Ground::apart || !move_plot(object, *grown, bytes))) {
      close_plot(*grown);
      pool.retire(*std::exchange(grown, nullptr));
    }
    step(object, Life::resizing, grown != nullptr ? Life::dying : Life::live);
    if (grown == nullptr) return nullptr;
    withdraw(object, request.stack);
    pool.give(object);
    pages().spare.note_growth(pool.busy.purged, bytes - old_bytes);
    place(*grown, request, grown->open.base + offset);
    // What were guard bytes are now the object's.
    os::set_bytes(pointer_to(grown->first + found.size), 0, guarded_end - offset - found.size);
    expect_zero({grown->open.base + guarded_end, old_bytes - guarded_end}, Kind::heap_overflow,
                describe(*grown), "realloc");
    return bring_to_life(*grown);
  }
}

uintptr_t retag_fenced(Fenced& object, unsigned tag) {
  const uintptr_t pointer = tag::with_tag(object.first, tag);
  if (object.use != Use::large || !backing_of(object.ground).retag(object, pointer, object.size))
    return 0;
  object.tag = tag;
  publish(object);
  return pointer;
}

}  // namespace sticky::heap
