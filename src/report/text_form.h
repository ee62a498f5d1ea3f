// A report as it appears on stderr. docs/reports.md describes it, and `stickymalloc report` reads
// it.
#pragma once

#include "report/details.h"

namespace sticky::report {

// Sends a line where `report_to` says, and empties it.
void print_line(os::TextWriter& line);

// Whether stderr has refused a line since this was last asked.
bool take_print_failure();

// All that follows the first line.
void print_details(const Fault& fault, const Details& details);

}  // namespace sticky::report
