// How a process ends after a report: crash handlers, and the option exit_code.
#pragma once

#include "report/fault.h"

namespace sticky::report {

// During start-up, before the program has installed any handler.
void find_system_crash_handlers();

// From the library's constructor, ahead of its other exit handlers so that it runs after them.
void watch_exit();

// A report was made, and the process goes on.
void note_logged_report();

// After a fatal report. Returns if the process is now to die by `signal`.
void end_process(const Fault& fault, int signal);

// Whether this thread has handed its fault to a crash handler, which is not to be reported again.
bool is_in_crash_handler();

}  // namespace sticky::report
