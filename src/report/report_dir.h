// Saving reports in the folder that `report_dir` names.
#pragma once

#include "report/details.h"

namespace sticky::report {

// Makes a new file, if it can. `outcome` gets a line with its name, or the reason why there is
// none.
bool save_report(const Fault& fault, const Details& details, os::TextWriter& outcome);

}  // namespace sticky::report
