// Undoing something on every way out of a blocking call.
#pragma once

#include <cstdio>

#include "os/libc.h"

namespace sticky::checked {

// Runs `action` at the end of its scope. Without exceptions, cancellation runs no destructor, so
// glibc is told as well; it then also runs the action when a signal handler leaves by longjmp.
// musl would keep a dangling record after such a jump, and bionic has no cancellation.
class Cleanup {
 public:
  Cleanup(void (*action)(void*), void* argument) : action_(action), argument_(argument) {
    if (pop_ != nullptr) os::next_libc.push_cleanup(record_, action, argument);
  }
  ~Cleanup() {
    if (pop_ != nullptr) pop_(record_, 0);
    action_(argument_);
  }
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;

 private:
  void (*action_)(void*);
  void* argument_;
  void (*pop_)(void*, int) = os::next_libc.pop_cleanup;
  void* record_[4];  // a _pthread_cleanup_buffer
};

// Makes several calls on a stream one, as other threads see it.
class LockedStream {
 public:
  explicit LockedStream(FILE* stream)
      : cleanup_([](void* locked) { funlockfile(static_cast<FILE*>(locked)); }, stream) {
    flockfile(stream);
  }

 private:
  Cleanup cleanup_;
};

}  // namespace sticky::checked
