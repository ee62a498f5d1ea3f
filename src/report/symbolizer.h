// Functions, files and lines for the option `symbolize`, from a program in PATH.
#pragma once

#include "report/details.h"

namespace sticky::report {

// Fills in the frames that lie in `module`. Their texts are put at the start of `room`, which
// shrinks by as much. False if no symbolizer ran to its end.
bool symbolize(const ModuleName& module, std::span<Frame> frames, std::span<char>& room);

}  // namespace sticky::report
