// leaks=1: at exit, the objects that nothing points at are reported, by the place that made them.
#pragma once

#include "os/compiler.h"

namespace sticky::runtime {

// What this thread allocates is exempt while this is above 0.
extern STICKY_HIDDEN STICKY_TLS int leak_checks_disabled;

void report_leaks();

}  // namespace sticky::runtime
