// The system's log, without libc's syslog, which allocates, locks and keeps a socket open.
#pragma once

#include <string_view>

namespace sticky::os {

// Sends one line, under the tag "stickymalloc[PID]". Returns whether the daemon took it.
bool send_to_syslog(std::string_view line);

}  // namespace sticky::os
