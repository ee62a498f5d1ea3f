// What is done at exit: the counters of stats=1, and the check of exit_check=1.
#pragma once

namespace sticky::runtime {

void register_exit_work();

}  // namespace sticky::runtime
