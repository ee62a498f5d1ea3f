// How to get from a frame to its caller's, as a module's .eh_frame says.
#pragma once

#include "report/modules.h"

namespace sticky::report {

// The CFA is the caller's stack pointer. Distances are in words, so that a rule fits in one.
struct FrameRule {
  enum Base : uint8_t {
    unknown,  // no tables, a signal frame, or more than this can describe
    outermost,
    stack_pointer,
    frame_pointer,
    realigned,  // the CFA is stored `cfa` below the frame pointer, which points at its saved value
  };
  static constexpr unsigned kBits = 20;
  static constexpr uint64_t kLost = (1U << kBits) - 1;

  uint64_t cfa : kBits;             // above the base register
  uint64_t return_address : kBits;  // below the CFA; 0 if it is still in the link register
  uint64_t saved_frame : kBits;     // below the CFA; 0 if the frame pointer is unchanged; or kLost
  uint64_t base : 64 - (3 * kBits);
};

// The rule in force at `address`.
FrameRule find_frame_rule(const Module& module, uintptr_t address);

}  // namespace sticky::report
