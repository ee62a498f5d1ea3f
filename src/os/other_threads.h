// Stopping the other threads of this process, and reading their registers. No thread may trace its
// own process, so a child that shares its memory does. The threads get no signal, and the kernel
// restarts most calls that they were waiting in.
#pragma once

#include <span>

#include "os/compiler.h"

namespace sticky::os {

// They stand still for as long as this lives.
class StoppedThreads {
 public:
  StoppedThreads();
  ~StoppedThreads();
  StoppedThreads(const StoppedThreads&) = delete;
  StoppedThreads& operator=(const StoppedThreads&) = delete;

  // False if one of them may be running.
  explicit operator bool() const { return step_ == kStopped; }
  [[nodiscard]] std::span<const char> registers() const { return {registers_, size_}; }

 private:
  enum Step : uint32_t { kStarting, kRunning, kStopped, kOver };

  static int trace(void* self);
  bool stop_new_threads(bool& found);
  bool stop(int thread);

  const int process_;
  const int caller_;
  int tracer_ = 0;
  bool first_has_ended_ = false;
  uint32_t step_ = kStarting;
  char* registers_ = nullptr;
  size_t size_ = 0;
};

}  // namespace sticky::os
