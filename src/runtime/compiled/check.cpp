#include "runtime/compiled/check.h"

#include "access/access.h"
#include "heap/lookup.h"
#include "report/report.h"
#include "runtime/compiled/compiled.h"
#include "runtime/compiled/modules.h"

namespace sticky::runtime {
namespace {

STICKY_COLD void report_access(uintptr_t pointer, size_t size, bool is_write) {
  if (checks_are_off()) return;
  if (access::in_use() && access::report_if_locked(pointer, size, is_write, nullptr)) return;
  report::Fault fault;
  if (!diagnose(pointer, size, fault)) return;
  fault.access = is_write ? report::Access::write : report::Access::read;
  report::raise(fault);
}

}  // namespace

uint64_t limit_of_room(uintptr_t pointer) {
  size_t room = heap::remaining(pointer);
  if (room == heap::kNotOurs) room = room_in_global(pointer).value_or(0);
  return room < abi::Room::kReach ? 0 : room - abi::Room::kReach + 1;
}

void check_access(uintptr_t pointer, uint64_t code) {
  const size_t size = code >> abi::kCheckSizeShift;
  if (size == 0) return;
  const size_t remaining = heap::remaining(pointer);
  const bool is_ours = remaining != heap::kNotOurs;
  if (size > (is_ours ? remaining : room_in_global(pointer).value_or(size))) {
    report_access(pointer, size, (code & abi::kCheckWrite) != 0);
  } else if (is_ours && (code & abi::kCheckShadow) != 0) {
    heap::shade_large_object(pointer);
  }
}

}  // namespace sticky::runtime
