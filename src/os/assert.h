// Assertions, for the rules that the library itself must keep. They are on where the tests are
// built, and a release has no code for them.
#pragma once

#include <csignal>

#include "os/process.h"
#include "os/text.h"

#ifdef STICKY_ASSERTIONS
#define STICKY_ASSERT(condition) \
  (STICKY_LIKELY(condition) ? void() : sticky::os::assertion_failed(#condition, __FILE__, __LINE__))
#else
#define STICKY_ASSERT(condition) static_cast<void>(sizeof(static_cast<bool>(condition)))
#endif

namespace sticky::os {

[[noreturn]] STICKY_COLD inline void assertion_failed(const char* condition, const char* file,
                                                      int line) {
  Text<> message;
  message << "internal error: " << file << ':' << line << ": expected " << condition;
  say(message.view());
  die_by(SIGABRT);
}

}  // namespace sticky::os
