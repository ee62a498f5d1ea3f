// free and realloc: what a pointer from the program turns out to be, and what is then done with it.
#include <algorithm>
#include <cerrno>

#include "access/access.h"
#include "config/options.h"
#include "heap/heap.h"
#include "heap/lookup.h"
#include "isolate/isolate.h"
#include "os/libc.h"
#include "report/emergency.h"
#include "report/report.h"
#include "report/stack_depot.h"
#include "runtime/allocate.h"
#include "runtime/base_heap.h"
#include "runtime/profile.h"
#include "tag/pattern.h"

namespace sticky::runtime {
namespace {

using config::options;
using heap::Object;
using report::Kind;

constexpr Claim kRealloc{.call = "realloc", .origin = heap::Origin::malloc};

// For calls of other people's code from free, which must leave errno alone.
class ErrnoKeeper {
 public:
  ErrnoKeeper() = default;
  ~ErrnoKeeper() { errno = saved_; }
  ErrnoKeeper(const ErrnoKeeper&) = delete;
  ErrnoKeeper& operator=(const ErrnoKeeper&) = delete;

 private:
  int saved_ = errno;
};

STICKY_COLD void refuse(Kind kind, uintptr_t pointer, const Object& object, const Claim& claim,
                        const char* note = nullptr) {
  report::Fault fault{.kind = kind,
                      .access = report::Access::free,
                      .address = pointer,
                      .subject = object,
                      .found_by = claim.call,
                      .note = note};
  if (object.start != 0) {
    fault.subject.start = pointer - (tag::untagged(pointer) - tag::untagged(object.start));
  }
  report::raise(fault);
}

STICKY_COLD void refuse_pointer(uintptr_t pointer, const Claim& claim) {
  Object object;
  if (pointer == tag::roots.wipe)
    return refuse(Kind::use_after_free, 0, {}, claim, "the pointer was read from freed memory");
  if (!heap::find(pointer, object)) {
    const heap::Span* const span = heap::span_holding(pointer);
    if (span != nullptr && span->kind == heap::SpanKind::vacant &&
        pointer % heap::kMinAlignment == 0) {
      refuse(Kind::double_free, pointer, {}, claim, "the heap has no object here any more");
    } else {
      refuse(Kind::invalid_free, pointer, {}, claim,
             span == nullptr ? os::split_heap_note() : nullptr);
    }
    return;
  }
  const bool at_start = tag::untagged(pointer) == tag::untagged(object.start);
  const bool from_malloc = object.storage == report::Storage::heap;
  const bool stale = !heap::tags_agree(pointer, object);
  if (!from_malloc || (!at_start && !(stale && tag::in_window(pointer)))) {
    refuse(Kind::invalid_free, pointer, object, claim);
  } else if (object.freed) {
    refuse(Kind::double_free, pointer, object, claim);
  } else if (heap::may_be_stale(pointer, object)) {
    refuse(Kind::double_free, pointer, object, claim,
           "its memory now holds another object, which this describes");
  } else {
    refuse(Kind::tag_mismatch, pointer, object, claim, "the pointer's tag is not this object's");
  }
}

// Too small a size does no harm here, and working programs give one when they delete through a base
// class. The C++ runtime's own operator new, which a deep-bound plugin may use, also rounds up.
bool size_agrees(const Object& object, const Claim& claim) {
  if (claim.size == kUnknownSize || claim.size == object.size) return true;
  return claim.size < object.size &&
         (!options.allocator_mismatch ||
          object.size == align_up(std::max<size_t>(claim.size, 1), claim.alignment));
}

STICKY_COLD void refuse_size(uintptr_t pointer, const Object& object, const Claim& claim) {
  os::Text<64> note;
  note << "the call gave its size as " << claim.size;
  refuse(Kind::size_mismatch, pointer, object, claim, note.c_str());
}

STICKY_COLD void refuse_origin(uintptr_t pointer, const Object& object, const Claim& claim) {
  constexpr const char* kNotes[] = {nullptr, "it came from malloc", "it came from operator new",
                                    "it came from operator new[]"};
  refuse(Kind::allocator_mismatch, pointer, object, claim,
         kNotes[static_cast<size_t>(object.origin)]);
}

// The live object that starts at `pointer`. Anything else is reported. A wrong size or family is
// reported too, but does not stand in the way.
bool find_owned(uintptr_t pointer, const Claim& claim, Object& object) {
  const bool found = heap::find(pointer, object) &&
                     (!object.freed || object.use == heap::Use::tolerated) &&
                     object.storage == report::Storage::heap &&
                     tag::untagged(pointer) == tag::untagged(object.start);
  if (found && object.pinned && access::in_use() && !access::before_release(pointer, object))
    return false;
  if (STICKY_UNLIKELY(!found || !heap::tags_agree(pointer, object))) {
    refuse_pointer(pointer, claim);
    return false;
  }
  if (STICKY_UNLIKELY(!size_agrees(object, claim))) refuse_size(pointer, object, claim);
  if (options.allocator_mismatch && object.origin != claim.origin &&
      object.origin != heap::Origin::unknown && claim.origin != heap::Origin::unknown) {
    refuse_origin(pointer, object, claim);
  }
  return true;
}

void release_object(const Object& object, report::StackId stack) {
  heap::release(object, stack == 0 && object.guarded() ? report::capture_stack() : stack);
}

void release_foreign(void* pointer, const Claim& claim) {
  const ErrnoKeeper keeper;
  BaseHeap owner{};
  if (report::emergency_size(pointer) != SIZE_MAX) return;
  if (find_foreign_heap(pointer, owner)) {
    owner.free(pointer);
  } else {
    refuse_pointer(address_of(pointer), claim);
  }
}

// A new object of ours is zero, so the untouched pages of a large one need not become real.
void* move_contents(void* to, const void* from, size_t old_size, const heap::Request& request) {
  constexpr size_t kPiece = 4 * kKiB;
  const size_t size = to != nullptr ? std::min(old_size, request.size) : 0;
  size_t copied = 0;
  if (size > heap::kLargestSlot && heap::span_at(address_of(to)) != nullptr) {
    for (size_t at = -address_of(from) % kPiece; at + kPiece <= size; at += kPiece) {
      if (!tag::is_zero(address_of(from) + at, kPiece)) continue;
      os::copy_bytes(pointer_to(address_of(to) + copied), pointer_to(address_of(from) + copied),
                     at - copied);
      copied = at + kPiece;
    }
  }
  os::copy_bytes(pointer_to(address_of(to) + copied), pointer_to(address_of(from) + copied),
                 size - copied);
  return to;
}

void* reallocate_foreign(void* pointer, heap::Request request, Site site) {
  BaseHeap owner{};
  const size_t emergency_size = report::emergency_size(pointer);
  if (emergency_size != SIZE_MAX)
    return move_contents(allocate(request, site), pointer, emergency_size, request);
  if (!find_foreign_heap(pointer, owner)) {
    refuse_pointer(address_of(pointer), kRealloc);
    errno = EINVAL;
    return nullptr;
  }
  void* moved = nullptr;
  note_site(request, site);
  if (!allocate_named(request, site, moved)) {
    const bool plain = !request.zeroed && request.alignment <= heap::kMinAlignment;
    if (plain && owner.malloc == base_heap.malloc) {
      moved = owner.realloc(pointer, owner.size_for_realloc(request.size));
      if (moved == nullptr) errno = ENOMEM;
      return moved;
    }
    moved = allocate_unnamed(request);
  }
  if (move_contents(moved, pointer, owner.usable_size(pointer), request) != nullptr)
    owner.free(pointer);
  return moved;
}

// Permissions, locks and watches must outlive a failure, so here the new object comes first.
void* reallocate_marked(void* pointer, Object old, const heap::Request& request, Site site) {
  void* const moved = old.isolated ? isolate::allocate_like(old, request) : allocate(request, site);
  if (moved == nullptr || !find_owned(address_of(pointer), kRealloc, old)) {
    release(moved, {.origin = request.origin});
    errno = moved == nullptr ? ENOMEM : EINVAL;
    return nullptr;
  }
  move_contents(moved, pointer_to(old.start), old.size, request);
  release_object(old, request.stack);
  return moved;
}

// The object in its new size without a copy, or null.
void* refit(const Object& old, const heap::Request& request) {
  if (old.start % request.alignment == 0 && heap::resize(old, request))
    return pointer_to(old.start);
  return old.isolated ? nullptr : heap::regrow(old, request);
}

// A new object that is guarded as the old one is.
void* allocate_successor(const Object& old, const heap::Request& request) {
  if (!old.isolated && !old.guarded()) return allocate_unnamed(request);
  void* const successor = isolate::allocate_like(old, request);
  if (successor == nullptr) errno = ENOMEM;
  return successor;
}

void* reallocate_own(const Object& old, heap::Request request, Site site) {
  request.growing = request.size > old.size;
  request.in_steps = request.growing && heap::is_small_step(old.size, request.size);
  note_site(request, site);
  // A rule has nothing to add for an object that is in an isolated domain already.
  const bool settled = old.domain != heap::kOrdinaryDomain && !old.guarded();
  void* moved = nullptr;
  if (settled || !allocate_named(request, site, moved)) {
    if (void* const refitted = refit(old, request)) return refitted;
    moved = allocate_successor(old, request);
    // Under a limit there may be no room for both.
    if (moved == nullptr) return heap::regrow(old, request, true);
  }
  if (move_contents(moved, pointer_to(old.start), old.size, request) != nullptr)
    release_object(old, request.stack);
  return moved;
}

void* reallocate_any(void* pointer, const heap::Request& request, Site site) {
  if (!heap_is_usable())
    return move_contents(allocate(request, site), pointer, usable_size(pointer), request);
  if (heap::span_holding(address_of(pointer)) == nullptr)
    return reallocate_foreign(pointer, request, site);
  Object old;
  if (access::in_use() && heap::find(address_of(pointer), old) && old.pinned &&
      access::has_marks(old)) {
    return reallocate_marked(pointer, old, request, site);
  }
  if (find_owned(address_of(pointer), kRealloc, old)) return reallocate_own(old, request, site);
  errno = EINVAL;
  return nullptr;
}

}  // namespace

void release(void* pointer, const Claim& claim) {
  if (pointer == nullptr || !heap_is_usable()) return;
  if (profile::is_on()) profile::forget(pointer);
  Object object;
  if (heap::span_holding(address_of(pointer)) == nullptr) {
    release_foreign(pointer, claim);
  } else if (find_owned(address_of(pointer), claim, object)) {
    release_object(object, options.track ? report::capture_stack() : 0);
  }
}

void* reallocate(void* pointer, heap::Request request, Site site) {
  if (!profile::is_on()) return reallocate_any(pointer, request, site);
  profile::forget(pointer);
  void* const result = reallocate_any(pointer, request, site);
  profile::forget(result);  // allocate() may have counted it
  if (result == nullptr && errno == ENOMEM) profile::count(pointer, usable_size(pointer));
  return profile::count(result, request.size);
}

size_t resize_in_place(void* pointer, size_t size) {
  Object object;
  if (!heap_is_usable() || heap::span_holding(address_of(pointer)) == nullptr)
    return usable_size(pointer);
  if (!find_owned(address_of(pointer), kRealloc, object)) return 0;
  if (!heap::resize(object, {.size = size})) return object.size;
  if (profile::is_on()) {
    profile::forget(pointer);
    profile::count(pointer, size);
  }
  return size;
}

size_t usable_size(const void* pointer) {
  const size_t bytes = heap::remaining(address_of(pointer));
  Object object;
  if (bytes != heap::kNotOurs)
    return bytes -
           (heap::find(address_of(pointer), object) ? std::min<size_t>(bytes, object.pad) : 0);
  if (pointer == nullptr) return 0;
  if (const size_t size = report::emergency_size(pointer); size != SIZE_MAX) return size;
  BaseHeap owner{};
  return find_foreign_heap(pointer, owner) ? owner.usable_size(pointer) : 0;
}

}  // namespace sticky::runtime
