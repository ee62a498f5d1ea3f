#include <syslog.h>
#include <unistd.h>

#include "os/libc.h"
#include "os/text.h"

extern "C" void android_set_abort_message(const char* message);

namespace sticky::os {
namespace {

bool has_top_byte(const void* pointer) { return address_of(pointer) >> 56 != 0; }

// From Android 11 on arm64 they carry 0xB4 or an MTE tag, unless the app has opted out.
bool libc_marks_its_pointers() {
  void* const block = next_libc.heap.malloc(1);
  const bool marked = has_top_byte(block);
  next_libc.heap.free(block);
  return marked;
}

}  // namespace

// bionic sets it before it first allocates.
char** environment_block() { return environ; }

bool register_fork_handlers(void (*prepare)(), void (*parent)(), void (*child)()) {
  using Register = int (*)(void (*)(), void (*)(), void (*)(), void* module);
  const auto add = reinterpret_cast<Register>(libc_symbol("__register_atfork"));
  return add != nullptr && add(prepare, parent, child, nullptr) == 0;
}

// Without the mark there is no telling, so the verdict is left to libc's free.
bool libc_heap_owns(const void* pointer) {
  return has_top_byte(pointer) || !libc_marks_its_pointers();
}

bool libc_heap_is_idle() { return false; }

// bionic's syslog writes to logcat. Unlike liblog it keeps no socket open.
void log_line(std::string_view line) {
  Text<1024> terminated;
  terminated << line;
  syslog(LOG_ERR, "%s", terminated.c_str());
}

void set_abort_message(const char* message) { android_set_abort_message(message); }

}  // namespace sticky::os
