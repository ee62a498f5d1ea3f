#include "report/own_stack.h"

#include "os/compiler.h"

asm(R"(
  .pushsection .text
  .p2align 4
  .globl sticky_call_on_stack
  .hidden sticky_call_on_stack
  .type sticky_call_on_stack, %function
sticky_call_on_stack:
  .cfi_startproc
)"
#if defined(__x86_64__)
    R"(
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
)"
#else
    R"(
  hint #25  // PACIASP
  .cfi_negate_ra_state
  stp x29, x30, [sp, #-16]!
  mov x29, sp
  .cfi_def_cfa x29, 16
  .cfi_offset x29, -16
  .cfi_offset x30, -8
  mov sp, x2
  blr x1
  mov sp, x29
  ldp x29, x30, [sp], #16
  .cfi_def_cfa sp, 0
  .cfi_restore x29
  .cfi_restore x30
  hint #29  // AUTIASP
  .cfi_negate_ra_state
  ret
)"
#endif
    R"(
  .cfi_endproc
  .size sticky_call_on_stack, . - sticky_call_on_stack
  .popsection
)");
extern "C" STICKY_HIDDEN void sticky_call_on_stack(void* context, void (*function)(void*),
                                                   void* top);

namespace sticky::report {

void call_on_own_stack(void (*function)(void*), void* context) {
  // Static, because a process that is out of memory or mappings still gets its report.
  alignas(64) static constinit char stack[240 * kKiB] = {};
  sticky_call_on_stack(context, function, stack + sizeof stack);
}

}  // namespace sticky::report
