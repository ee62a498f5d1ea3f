// An object of the heap proper is locked by giving it another tag. One on guard pages has no tag,
// but it has its pages to itself: those are closed, and a stand-in holds its bytes meanwhile.
#include "access/buffer_lock.h"

#include <cerrno>

#include "access/permissions.h"
#include "access/spare_tag.h"
#include "access/table_lock.h"
#include "heap/heap.h"
#include "heap/lookup.h"
#include "isolate/isolate.h"
#include "os/libc.h"
#include "report/report.h"
#include "tag/carrier.h"

namespace sticky::access {

Range range_of(const heap::Object& object) {
  const uintptr_t start = tag::untagged(object.start);
  return {start, start + std::max<size_t>(object.size, 1)};
}

namespace buffer_lock {
namespace {

// A stand-in has an entry too.
constinit RangeMap<Pointers> locked;

// Counts locks by address, so that the pointer from an object's last lock does not work in its
// next.
unsigned next_turn(uintptr_t address) {
  constexpr size_t kCounters = 251;
  static constinit uint16_t turns[kCounters] = {};
  return turns[(address / tag::kGranule) % kCounters]++;
}

void remember(const heap::Object& object, const Pointers& pointers) {
  const TableGuard guard;
  locked.insert(range_of(object), pointers);
}

void forget(const heap::Object& object) {
  const TableGuard guard;
  locked.cut(range_of(object));
}

heap::Object object_at(uintptr_t pointer) {
  heap::Object object;
  heap::find(pointer, object);
  return object;
}

bool protect_pages_of(const heap::Object& object, os::Protection protection) {
  const Range pages = Range{object.start, object.start + object.size}.widened_to(os::page_size());
  if (!os::protect(pages.start, pages.size(), protection)) return false;
  heap::note_closed(object, protection == os::Protection::none);
  return true;
}

int lock_by_stand_in(const heap::Object& object, uintptr_t& working) {
  working = address_of(isolate::allocate_like(
      object, {.size = object.size,
               .alignment = std::min(object.start & -object.start, os::page_size()),
               .origin = object.origin,
               .stack = object.allocated_at}));
  if (working == 0) return ENOMEM;
  const heap::Object stand_in = object_at(working);
  // Read-only first, so that no other thread's store falls between the copy and the closing.
  if (protect_pages_of(object, os::Protection::read)) {
    os::copy_bytes(pointer_to(working), pointer_to(object.start), object.size);
    if (protect_pages_of(object, os::Protection::none)) {
      heap::pin(stand_in);
      remember(stand_in, {object.start, working, object.size});
      permissions::move(range_of(object), range_of(stand_in).start);
      return 0;
    }
    (void)protect_pages_of(object, os::Protection::read_write);
  }
  heap::release(stand_in, 0);
  return ENOMEM;
}

int unlock_stand_in(const heap::Object& object, const heap::Object& stand_in) {
  if (!protect_pages_of(object, os::Protection::read_write)) return ENOMEM;
  os::copy_bytes(pointer_to(object.start), pointer_to(stand_in.start), object.size);
  permissions::move(range_of(stand_in), range_of(object).start);
  forget(stand_in);
  heap::unpin(stand_in);
  heap::release(stand_in, 0);
  return 0;
}

}  // namespace

bool any() { return !locked.empty(); }

bool find(uintptr_t pointer, Pointers& pointers) {
  if (!any()) return false;
  const TableGuard guard;
  const auto* entry = guard ? locked.at(tag::untagged(pointer)) : nullptr;
  if (entry != nullptr) pointers = entry->value;
  return entry != nullptr;
}

int lock(const heap::Object& object, uintptr_t& working) {
  if (!RangeMap<Pointers>::reserve(2)) return ENOMEM;
  if (object.guarded()) {
    if (const int error = lock_by_stand_in(object, working)) return error;
  } else {
    working = heap::retag(object, spare_tag_in_domain(object.domain, tag::tag_of(object.start),
                                                      next_turn(object.start)));
    if (working == 0) return ENOTSUP;
  }
  remember(object, {object.start, working, object.size});
  return 0;
}

int unlock(const Pointers& pointers) {
  const heap::Object object = object_at(pointers.revoked);
  if (object.guarded()) {
    if (const int error = unlock_stand_in(object, object_at(pointers.working))) return error;
  } else if (heap::retag(object, tag::tag_of(pointers.revoked)) == 0) {
    return ENOMEM;
  }
  forget(object);
  return 0;
}

bool is_revoked(uintptr_t pointer) {
  Pointers pointers{};
  return find(pointer, pointers) && pointer - pointers.revoked < std::max<size_t>(pointers.size, 1);
}

bool report_if_revoked(uintptr_t pointer, report::Fault fault) {
  if (!is_revoked(pointer)) return false;
  const heap::Object object = object_at(pointer);
  fault.kind = report::Kind::access_denied;
  fault.address = pointer;
  fault.subject = object;
  fault.subject.start = pointer - (tag::untagged(pointer) - tag::untagged(object.start));
  fault.note = "the object is locked, and this pointer is from before sticky_buffer_lock";
  if (fault.context != nullptr) report::fatal(fault);
  report::raise(fault);
  return true;
}

}  // namespace buffer_lock
}  // namespace sticky::access
