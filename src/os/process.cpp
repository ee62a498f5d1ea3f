#include "os/process.h"

#include <sys/auxv.h>

#include <cerrno>
#include <csignal>
#include <ctime>

#include "os/libc.h"
#include "os/symbol_table.h"
#include "os/syscall.h"

namespace sticky::os {
namespace {

// Those in force, and those that a thread is installing.
constinit int filter_count = 0;

}  // namespace

const char* environment(const char* name) {
  if (getauxval(AT_SECURE) != 0) return nullptr;
  const size_t length = std::string_view(name).size();
  for (char** entry = environment_block(); entry != nullptr && *entry != nullptr; entry++) {
    if (name_starts_with(*entry, name) && (*entry)[length] == '=') return *entry + length + 1;
  }
  return nullptr;
}

void drop_untrusted_settings() {
  char** kept = environment_block();
  if (getauxval(AT_SECURE) == 0 || kept == nullptr) return;
  for (char** entry = kept; *entry != nullptr; entry++) {
    if (!name_starts_with(*entry, "STICKYMALLOC_")) *kept++ = *entry;
  }
  *kept = nullptr;
}

int process_id() { return static_cast<int>(sys(SYS_getpid)); }

int thread_id() { return static_cast<int>(sys(SYS_gettid)); }

size_t cpu_count() {
  uint64_t mask[16] = {};
  sys(SYS_sched_getaffinity, 0, sizeof mask, mask);
  size_t count = 0;
  for (const uint64_t word : mask) count += __builtin_popcountll(word);
  return count;
}

bool is_sandboxed() { return load_acquire(filter_count) != 0; }

void before_sandbox() { __atomic_add_fetch(&filter_count, 1, __ATOMIC_SEQ_CST); }

void sandbox_was_refused() { add_relaxed(filter_count, -1); }

uint64_t coarse_milliseconds() {
  timespec now{};
  // libc's version avoids the system call, but it is only known once the loader is ready.
  if (const auto read_clock = next_libc.clock_gettime) {
    read_clock(CLOCK_MONOTONIC_COARSE, &now);
  } else {
    sys(SYS_clock_gettime, CLOCK_MONOTONIC_COARSE, &now);
  }
  return (static_cast<uint64_t>(now.tv_sec) * 1000) +
         (static_cast<uint64_t>(now.tv_nsec) / 1000000);
}

uint64_t set_signal_mask(uint64_t mask) {
  uint64_t before = 0;
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
  return before;
}

uint64_t signal_mask() {
  uint64_t mask = 0;
  sys(SYS_rt_sigprocmask, SIG_BLOCK, 0, &mask, sizeof mask);
  return mask;
}

void die_by(int signal) {
  const uint64_t default_action[4] = {};
  const uint64_t mask = uint64_t{1} << (signal - 1);
  sys(SYS_rt_sigaction, signal, default_action, 0, sizeof mask);
  sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &mask, 0, sizeof mask);
  sys(SYS_tgkill, process_id(), thread_id(), signal);
  // Process 1 of a namespace ignores its own signals, and a sandbox may refuse to send them.
  for (;;) sys(SYS_exit_group, 128 + signal);
}

}  // namespace sticky::os
