// The slow paths that compiled code reaches from the middle of a function. They keep every general
// register, so that the code around a check is allocated as if there were no call. The vector
// registers and the flags are the caller's to keep.
//
// x86-64: the caller steps over its red zone, pushes the two arguments and calls. The return undoes
// all of that.
// arm64: the arguments are in x14 and x15. x16, x17 and x30 are lost.
//
// __sticky_NAME goes on to sticky_run_NAME, in check.cpp or frames.cpp.

#if defined(__x86_64__)
#define STICKY_THUNK_BODY                \
  ".cfi_def_cfa_offset 152\n"            \
  ".cfi_offset rip, -152\n"              \
  "endbr64\n"                            \
  "push %rbp\n"                          \
  ".cfi_def_cfa_offset 160\n"            \
  ".cfi_offset rbp, -160\n"              \
  "mov %rsp, %rbp\n"                     \
  ".cfi_def_cfa_register rbp\n"          \
  ".irp r,ax,cx,dx,si,di,8,9,10,11\n"    \
  "push %r\\r\n"                         \
  ".endr\n"                              \
  "and $-16, %rsp\n"                     \
  "mov 24(%rbp), %rdi\n"                 \
  "mov 16(%rbp), %rsi\n"                 \
  "call sticky_run_\\name\n"             \
  "lea -72(%rbp), %rsp\n"                \
  ".irp r,11,10,9,8,di,si,dx,cx,ax,bp\n" \
  "pop %r\\r\n"                          \
  ".endr\n"                              \
  ".cfi_def_cfa rsp, 152\n"              \
  ".cfi_restore rbp\n"                   \
  "ret $144\n"
#elif defined(__aarch64__)
#define STICKY_MOVE_REGISTERS(pair, single)                                                  \
  pair " x0, x1, [sp, #16]\n" pair " x2, x3, [sp, #32]\n" pair " x4, x5, [sp, #48]\n" pair   \
       " x6, x7, [sp, #64]\n" pair " x8, x9, [sp, #80]\n" pair " x10, x11, [sp, #96]\n" pair \
       " x12, x13, [sp, #112]\n" pair " x14, x15, [sp, #128]\n" single " x18, [sp, #144]\n"
#define STICKY_THUNK_BODY \
  "hint #25\n" /* paciasp, also a bti c */ \
  ".cfi_negate_ra_state\n"               \
  "stp x29, x30, [sp, #-160]!\n"         \
  ".cfi_def_cfa_offset 160\n"            \
  ".cfi_offset x29, -160\n"              \
  ".cfi_offset x30, -152\n"              \
  "mov x29, sp\n"                        \
  STICKY_MOVE_REGISTERS("stp", "str")    \
  "mov x0, x14\n"                        \
  "mov x1, x15\n"                        \
  "bl sticky_run_\\name\n"               \
  STICKY_MOVE_REGISTERS("ldp", "ldr")    \
  "ldp x29, x30, [sp], #160\n"           \
  ".cfi_def_cfa_offset 0\n"              \
  ".cfi_restore x29\n"                   \
  ".cfi_restore x30\n"                   \
  "hint #29\n" /* autiasp */             \
  ".cfi_negate_ra_state\n"               \
  "ret\n"
#endif

asm(".macro sticky_thunk name\n"
    ".pushsection .text\n"
    ".p2align 4\n"
    ".globl __sticky_\\name\n"
    ".type __sticky_\\name, %function\n"
    "__sticky_\\name:\n"
    ".cfi_startproc\n" STICKY_THUNK_BODY
    ".cfi_endproc\n"
    ".size __sticky_\\name, . - __sticky_\\name\n"
    ".popsection\n"
    ".endm\n"
    "sticky_thunk check\n"
    "sticky_thunk damaged\n"
    "sticky_thunk measure\n"
    "sticky_thunk permit\n"
    "sticky_thunk refill\n"
    ".purgem sticky_thunk\n");
