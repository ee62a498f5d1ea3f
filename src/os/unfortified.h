// The build puts this in front of every file, where it follows even -Wp,-D. The library's own
// copies must not turn into checked calls, and it has no C++ runtime to report a failed assertion.
#pragma once

#undef _FORTIFY_SOURCE
#undef _GLIBCXX_ASSERTIONS
