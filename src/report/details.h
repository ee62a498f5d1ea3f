// All that a report says beyond the fault itself, gathered once for both of its forms.
#pragma once

#include <span>

#include "os/text.h"
#include "report/fault.h"
#include "report/unwind.h"

namespace sticky::report {

// A copy, since the loader's own record may be damaged or go away.
struct ModuleName {
  uintptr_t base = 0;
  os::Text<1024> path;
  os::Text<132> build_id;
};

struct Frame {
  uintptr_t pc;
  const ModuleName* module;  // null for code in no file
  bool exact;                // the faulting instruction, and not a return address
  // With symbolize=1, where they are known.
  std::string_view function = {};
  std::string_view file = {};
  uint64_t line = 0;
};

class Details {
 public:
  static constexpr size_t kDeepest = 64;
  static constexpr size_t kMostFrames = 3 * kDeepest;

  Details(const Fault& fault, const Registers& start, bool is_fatal);

  // Runs a symbolizer, as the constructor does with symbolize=1.
  void add_sources();

  int process;
  int thread;
  char thread_name[17] = {};
  os::Text<1024> executable;
  bool has_sources = false;
  std::span<const Frame> stack;
  std::span<const Frame> allocated_at;
  std::span<const Frame> freed_at;

 private:
  std::span<const Frame> describe(std::span<const uintptr_t> addresses, uintptr_t exact = 0);
  const ModuleName* name_module(uintptr_t address);

  Frame frames_[kMostFrames];
  size_t frame_count_ = 0;
  ModuleName modules_[32];
  size_t module_count_ = 0;
  char sources_[48 * kKiB];
};

}  // namespace sticky::report
