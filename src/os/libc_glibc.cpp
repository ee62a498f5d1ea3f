#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include "os/libc.h"
#include "os/symbol_table.h"
#include "os/text.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
extern void* __libc_stack_end;
extern void* __curbrk;
void _IO_list_lock();
void _IO_list_unlock();
void _IO_list_resetlock();
}
// NOLINTEND(bugprone-reserved-identifier)

namespace sticky::os {

char** environment_block() {
  if (environ != nullptr) return environ;
  // The kernel's block: argc, the arguments, a null, the environment.
  auto* const block = static_cast<uintptr_t*>(__libc_stack_end);
  return reinterpret_cast<char**>(block + block[0] + 2);
}

void load_libc_parts() {
  const auto load =
      reinterpret_cast<void* (*)(const char*, int)>(libc_symbol("__libc_dlopen_mode"));
  if (load == nullptr) return;
  size_t count = 0;
  for (const char* const part : {"libpthread.so.0", "libdl.so.2", "libutil.so.1"}) {
    next_libc.parts[count++] = load(part, RTLD_LAZY);
  }
}

bool register_fork_handlers(void (*prepare)(), void (*parent)(), void (*child)()) {
  using Register = int (*)(void (*)(), void (*)(), void (*)(), void*);
  const auto add = reinterpret_cast<Register>(libc_symbol("__register_atfork"));
  return add != nullptr && add(prepare, parent, child, nullptr) == 0;
}

bool is_single_threaded() {
  // The program may have a copy of the variable, and libc then writes to that.
  if (const void* const flag = first_symbol("__libc_single_threaded")) {
    return *static_cast<const char*>(flag) != 0;
  }
  // Before 2.32, fork itself goes by this field of the thread's descriptor.
#if defined(__x86_64__)
  constexpr size_t kMultipleThreads = 24;
#else
  constexpr size_t kMultipleThreads = 0;
#endif
  return *pointer_to<const int>(pthread_self() + kMultipleThreads) == 0;
}

// The list lock is recursive, so fork can take it again.
void lock_libc_for_fork() { _IO_list_lock(); }

void unlock_libc_after_fork(bool in_child) {
  if (in_child) {
    _IO_list_resetlock();
  } else {
    _IO_list_unlock();
  }
}

// Both came with glibc 2.38.
bool refuses_odd_alignment() { return libc_symbol("strlcpy") != nullptr; }

// The first malloc takes its thread's cache from the main arena, and so asks for the break.
bool libc_heap_is_idle() { return load_relaxed(__curbrk) == nullptr; }

// All of libc's names for its malloc lead to ours, so in most processes it is never called. Where
// it has been, the verdict is left to libc's free.
bool libc_heap_owns(const void* /*pointer*/) {
  static constinit bool used = false;
  if (load_relaxed(used)) return true;
  const auto figures = reinterpret_cast<struct mallinfo (*)()>(libc_symbol("mallinfo"))();
  if (figures.arena == 0 && figures.hblks == 0) return false;
  store_relaxed(used, true);
  return true;
}

void log_line(std::string_view /*line*/) {}

// Where a failed assert leaves its message, and readers of a core file look for it.
void set_abort_message(const char* message) {
  struct Record {
    unsigned mapped_size;  // 0, so that libc unmaps nothing when it leaves a later message
    char text[1024];
  };
  alignas(64) static constinit Record record{};
  TextWriter(record.text, sizeof record.text) << message;
  if (auto** const place = static_cast<Record**>(libc_symbol("__abort_msg"))) *place = &record;
}

}  // namespace sticky::os
