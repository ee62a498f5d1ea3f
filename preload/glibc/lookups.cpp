// The calls by which code can find libc's malloc behind ours. Each has the loader's tables put
// right first. The loader tells by the return address who is asking (RTLD_NEXT, $ORIGIN, the
// namespace), so each must end in a jump, and only assembly makes that certain.
#include "next.h"

using namespace sticky;

namespace {

void* find_nothing() { return nullptr; }

void* prepare(preload::Next call) {
  os::before_symbol_lookup();
  auto* const next = call.as<void*()>();
  return reinterpret_cast<void*>(next != nullptr ? next : find_nothing);
}

}  // namespace

// Keeps three arguments across a call of `prepare`, and jumps to its result.
#if defined(__x86_64__)
#define STICKY_JUMP_AFTER(prepare)                              \
  "endbr64\n"                                                   \
  "sub $24, %rsp\n .cfi_adjust_cfa_offset 24\n"                 \
  "mov %rdi, (%rsp)\n mov %rsi, 8(%rsp)\n mov %rdx, 16(%rsp)\n" \
  "call " prepare                                               \
  "\n"                                                          \
  "mov (%rsp), %rdi\n mov 8(%rsp), %rsi\n mov 16(%rsp), %rdx\n" \
  "add $24, %rsp\n .cfi_adjust_cfa_offset -24\n"                \
  "jmp *%rax\n"
#else
#define STICKY_JUMP_AFTER(prepare)                                                       \
  "paciasp\n .cfi_window_save\n"                                                         \
  "stp x29, x30, [sp, -48]!\n .cfi_def_cfa_offset 48\n"                                  \
  ".cfi_offset 29, -48\n .cfi_offset 30, -40\n"                                          \
  "mov x29, sp\n stp x0, x1, [sp, 16]\n str x2, [sp, 32]\n"                              \
  "bl " prepare                                                                          \
  "\n"                                                                                   \
  "mov x16, x0\n ldp x0, x1, [sp, 16]\n ldr x2, [sp, 32]\n"                              \
  "ldp x29, x30, [sp], 48\n .cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n" \
  "autiasp\n .cfi_window_save\n"                                                         \
  "br x16\n"
#endif

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define STICKY_LOOKUP(name)                                                   \
  extern "C" STICKY_HIDDEN __attribute__((used)) void* before_##name() {      \
    return prepare(preload::Next(#name));                                     \
  }                                                                           \
  asm(".pushsection .text\n .balign 16\n"                                     \
      ".globl " #name "\n .type " #name ", %function\n"                       \
      #name ":\n .cfi_startproc\n"                                            \
      STICKY_JUMP_AFTER("before_" #name)                                      \
      ".cfi_endproc\n .size " #name ", . - " #name "\n .popsection")
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

STICKY_LOOKUP(dlopen);
STICKY_LOOKUP(dlmopen);
STICKY_LOOKUP(dlsym);
STICKY_LOOKUP(dlvsym);
