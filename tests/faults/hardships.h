// What the model test and the soak do to make the page layer's life hard.
#pragma once

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iterator>

#include "os/syscall.h"

namespace hardships {

// From now on the kernel refuses about one in eight of this thread's calls that work on mappings,
// chosen by their arguments and the salt. The library is not told. False under qemu-user.
inline bool refuse_calls_at_random(uint32_t salt) {
  sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mmap, 5, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_munmap, 4, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mprotect, 3, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mremap, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_madvise, 1, 0),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_MISC | BPF_TAX, 0),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[0])),
      BPF_STMT(BPF_ALU | BPF_XOR | BPF_X, 0),
      BPF_STMT(BPF_ALU | BPF_XOR | BPF_K, salt),
      BPF_STMT(BPF_MISC | BPF_TAX, 0),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
      BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
      BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 0x9e3779b1),
      BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 1U << 29, 1, 0),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOMEM),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  const sock_fprog filter = {std::size(code), code};
  return sticky::os::sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         sticky::os::sys(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

// Leaves the process so many more bytes of address space.
inline bool limit_addresses(size_t room) {
  char pages[64] = {};
  const int file = open("/proc/self/statm", O_RDONLY);
  if (read(file, pages, sizeof pages - 1) <= 0 || close(file) != 0) return false;
  const rlim_t most = (std::strtoul(pages, nullptr, 10) * getpagesize()) + room;
  const rlimit limit = {most, most};
  return setrlimit(RLIMIT_AS, &limit) == 0;
}

// What a program may do to the pages of a large block just before it frees the block. If a later
// object inherits it, that object is not zero, cannot be written, or is missing in a child.
struct Alteration {
  enum Kind : uint8_t { left_out_of_fork, wiped_at_fork, locked, read_only, file, kKinds };

  Alteration(const void* block, size_t block_size, uint64_t random) {
    const uintptr_t page = getpagesize();
    const uintptr_t untagged = reinterpret_cast<uintptr_t>(block) << 8 >> 8;
    kind = static_cast<Kind>(random % kKinds);
    start = (untagged + page - 1 + (random / kKinds % (block_size / 2))) & -page;
    size = kind == file ? page : ((untagged + block_size) & -page) - start;
  }

  // The kernel may refuse it, which does no harm.
  void apply() const {
    void* const pages = reinterpret_cast<void*>(start);
    if (kind == left_out_of_fork) madvise(pages, size, MADV_DONTFORK);
    if (kind == wiped_at_fork) madvise(pages, size, MADV_WIPEONFORK);
    if (kind == locked) mlock(pages, size);
    if (kind == read_only) mprotect(pages, size, PROT_READ);
    if (kind == file) {
      const int program = open("/proc/self/exe", O_RDONLY);
      // NOLINTNEXTLINE(bugprone-unused-return-value)
      (void)mmap(pages, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, program, 0);
      close(program);
    }
  }

  Kind kind;
  uintptr_t start;
  size_t size;
};

}  // namespace hardships
