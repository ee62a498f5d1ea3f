// Reporting a fault. Nothing here touches the program's heap.
#pragma once

#include "report/fault.h"

namespace sticky::report {

// Once, during start-up, after our SIGSEGV handler has taken its place.
void start();

// Reports and dies by SIGABRT. Under on_error=log, and for a leak or a harmless fault, it only
// logs, and the caller goes on without doing the damage.
STICKY_COLD void raise(const Fault& fault);

// Reports and returns. A kind of fault is reported once for each place in the code, but every leak
// is. Unless the fault is harmless, the option exit_code then applies.
STICKY_COLD void log(const Fault& fault);

// Reports a fault that the program cannot go on from. Dies by SIGSEGV if it has a context, and
// else by SIGABRT.
[[noreturn]] STICKY_COLD void fatal(const Fault& fault);

// The same for the SIGSEGV handler, which must end the process when this returns.
STICKY_COLD void report_crash(const Fault& fault);

}  // namespace sticky::report
