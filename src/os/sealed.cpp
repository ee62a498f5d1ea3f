#include "os/sealed.h"

#include "os/syscall.h"

namespace sticky::os {
namespace {

constinit bool seals_are_final = false;

}  // namespace

void seal_root(uintptr_t start, size_t size) {
  if (!protect(start, size, Protection::read) || !seals_are_final) return;
#if !defined(STICKY_LIBC_BIONIC)
  // Android kills a caller of a system call that it does not list, and lists this one from API 36.
  constexpr long kSysMseal = 462;
  sys(kSysMseal, start, size, 0);
#endif
}

void make_seals_final() { seals_are_final = true; }

}  // namespace sticky::os
