// Undoing something on every way out of a blocking call.
#pragma once

#include <pthread.h>

#include "libc_calls.h"

namespace sticky::checked {

// Runs `action` at the end of its scope. Without exceptions, cancellation runs no destructor, so
// glibc is told as well; it then also runs the action when a signal handler leaves by longjmp.
// musl would keep a dangling record after such a jump, and bionic has no cancellation. Before 2.34,
// neither has a glibc without libpthread.
class Cleanup {
 public:
  Cleanup(void (*action)(void*), void* argument) : action_(action), argument_(argument) {
#ifdef STICKY_LIBC_GLIBC
    constexpr LibcCall<void(void*, void (*)(void*), void*)> kPush("_pthread_cleanup_push");
    if (auto* const push = kPush.get()) push(&record_, action, argument);
#endif
  }
  ~Cleanup() {
#ifdef STICKY_LIBC_GLIBC
    constexpr LibcCall<void(void*, int)> kPop("_pthread_cleanup_pop");
    if (auto* const pop = kPop.get()) pop(&record_, 0);
#endif
    action_(argument_);
  }
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;

 private:
  void (*action_)(void*);
  void* argument_;
#ifdef STICKY_LIBC_GLIBC
  _pthread_cleanup_buffer record_;
#endif
};

}  // namespace sticky::checked
