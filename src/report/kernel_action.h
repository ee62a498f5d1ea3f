// Signal actions in the kernel's own form, for the times when libc's sigaction cannot be used.
#pragma once

#include <ucontext.h>

#include "os/syscall.h"

namespace sticky::report {

constexpr uintptr_t kDefault = 0;  // SIG_DFL
constexpr uintptr_t kIgnore = 1;   // SIG_IGN

struct KernelAction {
  static constexpr uint32_t kHasRestorer = 0x04000000;

  uintptr_t handler = 0;
  uint64_t flags = 0;
  uintptr_t restorer = 0;
  uint64_t mask = 0;

  [[nodiscard]] bool read(int signal) {
    return os::sys(SYS_rt_sigaction, signal, 0, this, sizeof mask) == 0;
  }
  // Supplies the way back from the handler, where the kernel wants one and there is none.
  bool install(int signal);
};

constexpr uint64_t signal_bit(int signal) { return uint64_t{1} << (signal - 1); }

// The kernel reads only the first word of libc's longer set.
inline uint64_t& mask_on_return(void* context) {
  return *reinterpret_cast<uint64_t*>(&static_cast<ucontext_t*>(context)->uc_sigmask);
}

}  // namespace sticky::report
