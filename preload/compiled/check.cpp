// The slow paths of the checks on loads and stores. They are reached through thunks.cpp.
#include "access/access.h"
#include "config/options.h"
#include "heap/lookup.h"
#include "report/report.h"
#include "runtime/compiled/compiled.h"

namespace sticky::runtime {
namespace {

STICKY_COLD void report_access(uintptr_t pointer, size_t size, bool is_write) {
  if (config::options.mode == config::Mode::off) return;
  if (access::in_use() && access::report_if_locked(pointer, size, is_write, nullptr)) return;
  report::Fault fault;
  if (!diagnose(pointer, size, fault)) return;
  fault.access = is_write ? report::Access::write : report::Access::read;
  report::raise(fault);
}

}  // namespace

// Never a report: the pointer itself may not be one that is used.
extern "C" void sticky_run_measure(uintptr_t pointer, abi::Room& known) {
  size_t room = heap::remaining(pointer);
  if (room == heap::kNotOurs) room = room_in_global(pointer).value_or(0);
  known.limit = room < abi::Room::kReach ? 0 : room - abi::Room::kReach + 1;
}

extern "C" void sticky_run_permit(uintptr_t pointer, uint64_t code) {
  const size_t size = code >> abi::kCheckSizeShift;
  if (size != 0) access::check_range(pointer, size, (code & abi::kCheckWrite) != 0, nullptr);
}

// Asks the metadata about an access that looked wrong, and reports it if it is.
extern "C" void sticky_run_check(uintptr_t pointer, uint64_t code) {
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
