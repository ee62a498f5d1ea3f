#include "report/details.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

#include "config/options.h"
#include "os/process.h"
#include "os/syscall.h"
#include "report/attempt.h"
#include "report/escape.h"
#include "report/modules.h"
#include "report/stack_depot.h"
#include "report/symbolizer.h"

namespace sticky::report {

Details::Details(const Fault& fault, const Registers& start, bool is_fatal)
    : process(os::process_id()), thread(os::thread_id()) {
  uintptr_t found[kDeepest] = {};
  // A leak is noticed at exit, whose stack says nothing about it.
  if (fault.kind != Kind::memory_leak) attempt([&] { unwind_from(start, found); });
  // A walk that was cut short has still found its first frames.
  stack = describe({found, std::ranges::find(found, 0)}, start.pc);
  // A sandbox may end the process for this call.
  if (is_fatal) attempt([&] { os::sys(SYS_prctl, PR_GET_NAME, thread_name); });
  allocated_at = describe(frames_of(fault.subject.allocated_at));
  freed_at = describe(frames_of(fault.subject.freed_at));
  attempt([&] { program().write_path(executable); });
  if (config::options.symbolize) add_sources();
}

void Details::add_sources() {
  if (has_sources || getauxval(AT_SECURE) != 0) return;
  std::span<char> room = sources_;
  for (const ModuleName& module : std::span(modules_, module_count_)) {
    if (os::sys(SYS_faccessat, AT_FDCWD, module.path.c_str(), R_OK) != 0) continue;
    bool ran = false;
    attempt([&] { ran = symbolize(module, {frames_, frame_count_}, room); });
    has_sources = has_sources || ran;
    if (!ran) break;
  }
}

std::span<const Frame> Details::describe(std::span<const uintptr_t> addresses, uintptr_t exact) {
  const size_t first = frame_count_;
  for (const uintptr_t pc : addresses) {
    Frame& frame = frames_[frame_count_];
    frame = {.pc = pc, .module = nullptr, .exact = frame_count_ == first && pc == exact};
    frame_count_++;
    attempt([&] { frame.module = name_module(frame.exact ? pc : pc - 1); });
  }
  return {frames_ + first, frames_ + frame_count_};
}

const ModuleName* Details::name_module(uintptr_t address) {
  Module module;
  if (!find_running_module(address, module)) return nullptr;
  for (const ModuleName& known : std::span(modules_, module_count_)) {
    if (known.base == module.base) return &known;
  }
  if (module_count_ == std::size(modules_)) return nullptr;
  ModuleName& name = modules_[module_count_];
  name.base = module.base;
  name.path.clear();
  name.build_id.clear();
  for (const uint8_t byte : module.build_id()) write_hex_byte(name.build_id, byte);
  module.write_path(name.path);
  if (name.path.view().empty()) return nullptr;
  module_count_++;
  return &name;
}

}  // namespace sticky::report
