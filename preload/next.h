// The functions that ours stand in front of.
#pragma once

#include <string_view>

#include "os/libc.h"
#include "runtime/base_heap.h"
#include "runtime/startup.h"

// First in an allocator's function. Where another allocator has to do the work of `name`, the call
// goes there.
#define STICKY_PASS_ON(own, name, ...)                                              \
  do {                                                                              \
    auto* const other = sticky::preload::Next(name).in_other_heap<decltype(own)>(); \
    if (other != nullptr) return other(__VA_ARGS__);                                \
  } while (false)

namespace sticky::preload {

// One of them, by name.
class Next {
 public:
  consteval explicit Next(std::string_view name) {
    while (kNames[index_] != name) index_++;
  }

  // Null if there is none, or if the loader has yet to relocate this library. Some of these calls
  // are made in signal handlers and after vfork, so the search, which may need the loader's lock,
  // is made in advance.
  template <typename Function>
  [[nodiscard]] Function* as() const {
    return reinterpret_cast<Function*>(load_acquire(table_.filled) ? table_.functions[index_]
                                                                   : find(index_));
  }

  template <typename Function>
  [[nodiscard]] Function* in_other_heap() const {
    runtime::ensure_started();
    return as<Function>();
  }

  // For the library's constructor.
  static void find_all();

 private:
  // Arrays, not pointers, which the loader would have to relocate in every process.
  // clang-format off
  static constexpr char kNames[][20] = {
      // What we wrap.
      "fork", "_Fork", "daemon", "forkpty", "__register_atfork", "popen", "mlockall",
      "sigaction", "signal", "bsd_signal", "ssignal", "sigset", "sysv_signal", "sigignore",
      "sigprocmask", "prctl", "syscall", "dlopen", "dlmopen", "dlsym", "dlvsym",
      "madvise", "mlock", "mmap", "mprotect",
      // What we replace.
      "malloc", "calloc", "realloc", "free", "malloc_usable_size",
      "memalign", "posix_memalign", "aligned_alloc", "valloc", "pvalloc",
      "__libc_malloc", "__libc_calloc", "__libc_realloc", "__libc_free",
      "__libc_memalign", "__libc_valloc", "__libc_pvalloc",
      "mallopt", "mallinfo", "mallinfo2", "malloc_trim", "malloc_stats", "malloc_info",
      "mallocx", "rallocx", "xallocx", "sallocx", "dallocx", "sdallocx", "nallocx",
      "mallctl", "mallctlbymib", "mallctlnametomib", "malloc_stats_print",
  };
  // clang-format on
  static constexpr size_t kFirstReplaced = 25;
  static_assert(std::string_view(kNames[kFirstReplaced]) == "malloc");

  static STICKY_COLD void* find(size_t index);

  struct Table {
    void* functions[std::size(kNames)];
    bool filled;
  };
  static STICKY_HIDDEN os::Sealed<Table> table_;

  size_t index_ = 0;
};

}  // namespace sticky::preload
