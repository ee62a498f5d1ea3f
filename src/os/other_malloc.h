// Who else in the process has a malloc, and what that leaves for ours to do.
#pragma once

namespace sticky::os {

struct OtherMalloc {
  // The program's calls go to another malloc first. It may pass them on to ours, or not.
  bool stands_in_front;
  // Ours must pass its calls on, since blocks would otherwise get to the wrong heap.
  bool needs_our_calls;
  // The path of the file ("" for the program) that has the heap; null if that is this library.
  const char* owner;
};

// For start-up, after find_libc_heap.
OtherMalloc find_other_malloc();

}  // namespace sticky::os
