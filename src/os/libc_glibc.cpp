#include <unistd.h>

#include "os/libc.h"
#include "os/text.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
extern void* __libc_stack_end;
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

bool register_fork_handlers(void (*prepare)(), void (*parent)(), void (*child)()) {
  using Register = int (*)(void (*)(), void (*)(), void (*)(), void*);
  const auto add = reinterpret_cast<Register>(libc_symbol("__register_atfork"));
  return add != nullptr && add(prepare, parent, child, nullptr) == 0;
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

void log_line(std::string_view /*line*/) {}

// Where a failed assert leaves its message, and readers of a core file look for it.
void set_abort_message(const char* message) {
  struct Record {
    unsigned mapped_size;  // 0, so that libc unmaps nothing when it leaves a later message
    char text[1024];
  };
  static constinit Record record{};
  TextWriter(record.text, sizeof record.text) << message;
  if (auto** const place = static_cast<Record**>(libc_symbol("__abort_msg"))) *place = &record;
}

}  // namespace sticky::os
