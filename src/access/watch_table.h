// The watched ranges, which keep the program's tag.
#pragma once

#include "access/range_map.h"
#include "access/trap.h"
#include "os/lock.h"
#include "report/kernel_action.h"

namespace sticky::access {

using WatchCallback = void(const void* address, const void* pc, int is_write, void* context);

struct Watch {
  WatchCallback* callback;
  void* context;
  uintptr_t object;  // where the object starts
};

struct WatchTable {
  // The heap may fault on a watched page while it holds its own locks, so nothing is locked under
  // this one. It is only taken with asynchronous signals blocked.
  os::Lock lock;
  RangeMap<Watch> ranges;
  // Goes up whenever a watch ends. 0 until the first one begins.
  uint64_t epoch;

  // Whether the unit of trapping around `address` is armed.
  [[nodiscard]] bool covers(uintptr_t address) const {
    return ranges.first_in(Range{address, address + 1}.widened_to(trap::unit())) != nullptr;
  }
};
STICKY_HIDDEN inline constinit WatchTable watch_table{};

// Every signal but those that an instruction raises.
constexpr uint64_t kQuietMask =
    ~(report::signal_bit(SIGSEGV) | report::signal_bit(SIGTRAP) | report::signal_bit(SIGBUS) |
      report::signal_bit(SIGFPE) | report::signal_bit(SIGILL) | report::signal_bit(SIGSYS));

}  // namespace sticky::access
