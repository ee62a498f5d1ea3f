// The roots: memory outside the heap in which the program may keep pointers.
#pragma once

#include "heap/sweep/reader.h"

namespace sticky::heap {

// The program's private mappings, as they were at one moment. Valid when zeroed.
class Mappings {
 public:
  // False if the kernel does not tell. The part of a stack below `stack` is left out, if given.
  [[nodiscard]] bool list(std::span<char> buffer, uintptr_t stack = 0);
  // Scans on. True once all are done.
  bool scan(Reader& reader);

 private:
  bool add(const Extent& range);

  Extent* ranges_;
  size_t capacity_;
  size_t count_;
  size_t next_;
};

// The roots that need no system call to find: the data of all modules, the stacks and thread-local
// data of the threads that have allocated, and the stacks of compiled code. The caller holds no
// lock but the sweep's.
void scan_known_roots(Reader& reader);

}  // namespace sticky::heap
