#include "os/other_threads.h"

#include <elf.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/uio.h>

#include <cerrno>
#include <charconv>
#include <utility>

#include "os/libc.h"
#include "os/process.h"
#include "os/syscall.h"
#include "os/text.h"

namespace sticky::os {
namespace {

// The kernel's numbers, since musl comes without its headers.
constexpr int kGetRegisters = 0x4204;  // PTRACE_GETREGSET
constexpr int kSeize = 0x4206;
constexpr int kInterrupt = 0x4207;
constexpr int kDetach = 17;
constexpr int kSetPtracer = 0x59616d61;  // for Yama
constexpr int kAnyChild = 0x40000000;    // __WALL

// The registers come first, and the tracer's stack last.
constexpr size_t kRoom = 64 * kMiB;
constexpr size_t kStack = 64 * kKiB;
constexpr size_t kBytesPerSet = kKiB;

void wait_while(uint32_t& word, uint32_t value) {
  constexpr timespec kPause{.tv_sec = 0, .tv_nsec = 100000};
  while (load_acquire(word) == value) sys(SYS_nanosleep, &kPause, 0);
}

// Calls `visit` with each thread of a process, until it returns false.
template <typename Visit>
bool each_thread(int process, Visit visit) {
  constexpr size_t kNameOffset = 19;
  Text<40> path;
  const KernelFile folder((path << "/proc/" << process << "/task").c_str());
  alignas(8) char entries[2048];
  long size = 0;
  while ((size = sys(SYS_getdents64, folder.descriptor, entries, sizeof entries)) > 0) {
    for (const char* at = entries; at < entries + size;
         at += *reinterpret_cast<const uint16_t*>(at + 16)) {
      int thread = 0;
      std::from_chars(at + kNameOffset, entries + size, thread);
      if (thread != 0 && !visit(thread)) return false;
    }
  }
  return size == 0;
}

}  // namespace

// A thread that was about to take a signal must not lose it when it goes on.
bool StoppedThreads::stop(int thread) {
  int status = 0;
  if (failed(sys(SYS_ptrace, kSeize, thread, 0, 0))) {
    // A thread that has ended has no program any more. The first stays in the list even so.
    first_has_ended_ |= thread == process_;
    Text<48> link;
    link << "/proc/" << process_ << "/task/" << thread << "/exe";
    return sys(SYS_readlinkat, AT_FDCWD, link.c_str(), &status, 1) == -ENOENT;
  }
  sys(SYS_ptrace, kInterrupt, thread, 0, 0);
  if (failed(sys(SYS_wait4, thread, &status, kAnyChild, 0))) return false;
  if ((status & 0xff) != 0x7f) return true;
  if ((status >> 16) == 0)
    return !failed(sys(SYS_ptrace, kDetach, thread, 0, status >> 8)) && stop(thread);
  for (const int set : {NT_PRSTATUS, NT_PRFPREG}) {
    iovec place{registers_ + size_, kBytesPerSet};
    if ((size_ += kBytesPerSet) > kRoom - kStack ||
        failed(sys(SYS_ptrace, kGetRegisters, thread, set, &place)))
      return false;
  }
  return true;
}

// Only a thread that is stopped already gives its registers.
bool StoppedThreads::stop_new_threads(bool& found) {
  return each_thread(process_, [&](int thread) {
    uint64_t word = 0;
    iovec place{&word, sizeof word};
    if (thread == caller_ || (thread == process_ && first_has_ended_) ||
        !failed(sys(SYS_ptrace, kGetRegisters, thread, NT_PRSTATUS, &place)))
      return true;
    found = true;
    return stop(thread);
  });
}

// When the tracer ends, the threads go on.
int StoppedThreads::trace(void* self) {
  auto& threads = *static_cast<StoppedThreads*>(self);
  wait_while(threads.step_, kStarting);
  bool stopped = true;
  for (bool found = true; stopped && std::exchange(found, false);)
    stopped = threads.stop_new_threads(found);
  store_release(threads.step_, stopped ? kStopped : kOver);
  wait_while(threads.step_, kStopped);
  return 0;
}

StoppedThreads::StoppedThreads() : process_(process_id()), caller_(thread_id()) {
  if (each_thread(process_, [&](int thread) { return thread == caller_; })) {
    step_ = kStopped;
    return;
  }
  using Clone = int(int (*)(void*), void*, int, void*);
  auto* const clone = reinterpret_cast<Clone*>(libc_symbol("clone"));
  registers_ = static_cast<char*>(map_metadata(kRoom));
  if (clone == nullptr || registers_ == nullptr) return;
  const uint64_t mask = set_signal_mask(UINT64_MAX);
  tracer_ =
      clone(trace, registers_ + kRoom, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED, this);
  set_signal_mask(mask);
  if (tracer_ <= 0) return;
  sys(SYS_prctl, kSetPtracer, tracer_, 0, 0, 0);
  store_release(step_, kRunning);
  wait_while(step_, kRunning);
}

StoppedThreads::~StoppedThreads() {
  store_release(step_, kOver);
  while (tracer_ > 0 && sys(SYS_wait4, tracer_, 0, kAnyChild, 0) == -EINTR) continue;
  if (registers_ != nullptr) unmap_metadata(registers_, kRoom);
}

}  // namespace sticky::os
