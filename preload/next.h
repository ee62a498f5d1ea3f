// The functions that ours stand in front of.
#pragma once

#include <array>

#include "os/libc.h"
#include "runtime/base_heap.h"
#include "runtime/startup.h"

// First in an allocator's function. Where the heap is left to another allocator, and something
// defines `name` too, the call goes there.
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

  // Null if there is none. Some of these calls are made in signal handlers and after vfork, so the
  // search, which may need the loader's lock, is made in advance.
  template <typename Function>
  [[nodiscard]] Function* as() const {
    return reinterpret_cast<Function*>(load_acquire(table_.filled) ? table_.functions[index_]
                                                                   : find(index_));
  }

  template <typename Function>
  [[nodiscard]] Function* in_other_heap() const {
    runtime::ensure_started();
    return STICKY_UNLIKELY(runtime::leaves_heap()) ? as<Function>() : nullptr;
  }

  // For the library's constructor.
  static void find_all() {
    for (size_t i = 0; i < (runtime::leaves_heap() ? kNames.size() : kWrapped); i++) {
      table_.functions[i] = find(i);
    }
    store_release(table_.filled, true);
    table_.seal();
  }

 private:
  static constexpr size_t kWrapped = 15;
  // clang-format off
  static constexpr std::array kNames = {
      // What we wrap.
      "fork", "_Fork", "daemon", "forkpty", "__register_atfork", "popen", "mlockall",
      "sigaction", "signal", "sigset", "sysv_signal", "sigignore", "sigprocmask", "prctl", "syscall",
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
  static_assert(std::string_view(kNames[kWrapped]) == "malloc");

  static STICKY_COLD void* find(size_t index) {
    if (index >= kWrapped) return os::hidden_symbol(kNames[index]);
    void* function = nullptr;
    os::next_libc_symbols({&kNames[index], 1}, &function);
    return function;
  }

  struct Table {
    std::array<void*, kNames.size()> functions;
    bool filled;
  };
  static inline STICKY_SEALED os::Sealed<Table> table_{};

  size_t index_ = 0;
};

}  // namespace sticky::preload
