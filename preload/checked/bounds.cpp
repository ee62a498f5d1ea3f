#include "bounds.h"

#include <algorithm>

#include "access/access.h"
#include "report/report.h"
#include "runtime/compiled/compiled.h"
#include "runtime/signals/signals.h"

namespace sticky::checked {
namespace {

using report::Kind;

Kind underflow_of(report::Storage storage) {
  if (storage == report::Storage::heap) return Kind::heap_underflow;
  return storage == report::Storage::stack ? Kind::stack_buffer_underflow : Kind::global_underflow;
}

// For an access that starts in memory that we know nothing about. True if it ends in an object,
// which is reported.
bool report_if_running_in(uintptr_t pointer, size_t size, Access access, const char* call) {
  const uintptr_t last = pointer + size - 1;
  if (STICKY_LIKELY(room_in_general(last, 1, access) == kUnbounded) || last < pointer) {
    return false;
  }
  heap::Object object;
  if (!runtime::find_object(last, object)) return false;
  report::raise({.kind = underflow_of(object.storage),
                 .access = access,
                 .address = pointer,
                 .length = size,
                 .subject = object,
                 .found_by = call});
  return true;
}

STICKY_NOINLINE size_t check_in_general(const void* pointer, size_t size, Access access,
                                        const char* call) {
  if (size == 0 || (only_permissions_detour() && is_plainly_permitted(pointer, size, access)))
    return size;
  // A crash report, such as Redis's, may copy whole mappings.
  if (runtime::is_crashing() && (address_of(pointer) | size) % os::page_size() == 0) return size;
  if (checks_are_on()) heap::log_if_tolerated(address_of(pointer), size, access, call);
  const size_t allowed = room_in_general(address_of(pointer), size, access);
  if (allowed == kUnbounded) {
    return report_if_running_in(address_of(pointer), size, access, call) ? 0 : size;
  }
  if (STICKY_LIKELY(size <= allowed)) return size;
  report_excess(pointer, size, access, call);
  return allowed;
}

}  // namespace

size_t room_in_general(uintptr_t pointer, size_t wanted, Access access) {
  if (!checks_are_on()) return kUnbounded;
  const size_t bytes = heap::remaining(pointer);
  if (bytes == heap::kNotOurs) return runtime::room_in_global(pointer).value_or(kUnbounded);
  if (wanted != 0) heap::log_if_tolerated(pointer, 0, access, nullptr);
  if (!access::in_use()) return bytes;
  const size_t asked = std::min(bytes, wanted);
  const size_t permitted = access::permitted(pointer, asked, access == Access::write);
  return permitted < asked ? permitted : bytes;
}

size_t room(const void* pointer, size_t wanted, Access access) {
  return inline_room(pointer, wanted, access);
}

size_t check(const void* pointer, size_t size, Access access, const char* call) {
  return is_plain(size, pointer) ? size : check_in_general(pointer, size, access, call);
}

void report_excess(const void* pointer, size_t size, Access access, const char* call) {
  const uintptr_t start = address_of(pointer);
  if (access::in_use() && !access::check_range(start, size, access == Access::write, call)) return;
  report::Fault fault{.kind = Kind::heap_overflow, .address = start, .length = size};
  runtime::diagnose(start, size, fault);
  fault.access = access;
  fault.found_by = call;
  report::raise(fault);
}

bool report_if_freed(const void* pointer, size_t size, const char* call) {
  report::Fault fault;
  if (!heap::diagnose(address_of(pointer), 1, fault) || fault.kind != Kind::use_after_free)
    return false;
  report_excess(pointer, size, Access::write, call);
  return true;
}

}  // namespace sticky::checked
