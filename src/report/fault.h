// A fault as data.
#pragma once

#include "os/compiler.h"

namespace sticky::report {

enum class Kind : uint8_t {
  heap_overflow,
  heap_underflow,
  use_after_free,
  double_free,
  invalid_free,
  size_mismatch,
  allocator_mismatch,
  stack_buffer_overflow,
  stack_buffer_underflow,
  stack_exhausted,
  global_overflow,
  global_underflow,
  access_denied,
  tag_mismatch,
  memory_leak,
};

enum class Access : uint8_t { unknown, read, write, free };
enum class Storage : uint8_t { heap, stack, global };

// A stack in the depot (stack_depot.h); 0 is none.
using StackId = uint32_t;

// The object that a fault is about.
struct Subject {
  uintptr_t start = 0;  // as the program's pointer to it reads, tag included; 0 if there is none
  size_t size = 0;      // as requested; for a freed object whose size is lost, its slot's capacity
  Storage storage = Storage::heap;
  bool freed = false;     // or, on the stack, out of scope
  bool returned = false;  // its function has
  bool isolated = false;
  StackId allocated_at = 0;
  StackId freed_at = 0;
  // Stack and global objects, where the compiler recorded it.
  const char* name = nullptr;
  const char* file = nullptr;
  uint32_t line = 0;
};

// The lost objects of one allocation stack, which is given as subject.allocated_at.
struct Leak {
  size_t bytes = 0;
  size_t objects = 0;
  bool indirect = false;  // other lost objects point at them
};

struct Fault {
  Kind kind = Kind::tag_mismatch;
  Access access = Access::unknown;
  uintptr_t address = 0;  // the first bad byte, with the same tag as subject.start
  size_t length = 0;      // of the whole access, where that is known
  Subject subject{};
  Leak leak{};                        // for Kind::memory_leak
  const char* found_by = nullptr;     // the call that noticed: "free", "memcpy"; null for an access
  const char* note = nullptr;         // one more sentence for the first line
  const void* context = nullptr;      // the ucontext_t of a SIGSEGV
  const void* signal_info = nullptr;  // its siginfo_t
  bool harmless = false;              // a policy tolerates it, so it is only logged
};

}  // namespace sticky::report
