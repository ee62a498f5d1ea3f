/* Makes the library's randomness follow the variable SEED, by answering its getrandom. An emulator
 * has no seccomp, and there the tests rely on their margins. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "compat/common.h"

static inline void filter_getrandom(unsigned action) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getrandom, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {COUNT(rules), rules};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

#if defined(__x86_64__)
static uint32_t seed;

static void answer_getrandom(int /*signal*/, siginfo_t* /*info*/, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  for (greg_t i = 0; i < registers[REG_RSI]; i++) ((char*)registers[REG_RDI])[i] = (char)rnd(&seed);
  registers[REG_RAX] = registers[REG_RSI];
}

__attribute__((naked)) static void return_from_signal() { __asm__("mov $15, %eax; syscall"); }

static void take_seed(int /*count*/, char** /*arguments*/, char** environment) {
  for (; *environment; environment++)
    if (strncmp(*environment, "SEED=", 5) == 0) seed = (uint32_t)atoi(*environment + 5);
  /* In the kernel's own form, since the library's sigaction would start the library. */
  const uintptr_t has_restorer = 0x04000000;
  const uintptr_t action[] = {(uintptr_t)answer_getrandom, SA_SIGINFO | has_restorer,
                              (uintptr_t)return_from_signal, 0};
  CHECK(syscall(SYS_rt_sigaction, SIGSYS, action, NULL, sizeof(uint64_t)) == 0);
  filter_getrandom(SECCOMP_RET_TRAP);
}
__attribute__((section(".preinit_array"), used)) static auto* before_the_library = take_seed;
#endif
