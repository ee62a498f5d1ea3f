// Walks of the calling thread's stack. They need no frame pointers, never call malloc, take no lock
// and open no descriptor.
#pragma once

#include <span>

#include "os/compiler.h"

namespace sticky::report {

// Fills `frames` with return addresses, from the first one outside this library. Returns how many.
// This is for the allocation path, so it ends at a signal frame and at code without unwind tables.
size_t unwind(std::span<uintptr_t> frames);

// Where a walk starts.
struct Registers {
  uintptr_t pc;  // the next instruction, not a return address
  uintptr_t sp;
  uintptr_t fp;
  uintptr_t link;  // arm64

  // Of the code that a signal interrupted.
  static Registers of(const void* ucontext);

  // Good for as long as the calling function runs.
  static STICKY_INLINE Registers here() {
    Registers now{};
#if defined(__x86_64__)
    asm volatile("mov %%rbp, %0; mov %%rsp, %1; 1: lea 1b(%%rip), %2"
                 : "=d"(now.fp), "=c"(now.sp), "=a"(now.pc));
#else
    asm volatile("stp x29, x30, [%1, #16]; mov x9, sp; 1: adr x10, 1b; stp x10, x9, [%1]"
                 : "=m"(now)
                 : "r"(&now)
                 : "x9", "x10");
#endif
    return now;
  }
};

// For reports: starts with the address in `at` unless that is in this library, goes through signal
// frames, and follows frame pointers through code without tables. `frames` is not empty.
size_t unwind_from(Registers at, std::span<uintptr_t> frames);

// N if, at this return address, the function's caller has the stack pointer plus N as its own.
// 0 if the frame's size is not fixed or not known.
size_t fixed_frame_size(uintptr_t return_address);

// Takes off the signature that pointer authentication may have put on a return address.
STICKY_INLINE uintptr_t without_signature(uintptr_t address) {
#if defined(__aarch64__)
  register uintptr_t link asm("x30") = address;
  asm("hint #7" : "+r"(link));  // XPACLRI, which older CPUs pass over
  return link;
#else
  return address;
#endif
}

}  // namespace sticky::report
