#include "os/sealed.h"

#include "os/syscall.h"

namespace sticky::os {
namespace {

[[maybe_unused]] constexpr long kSysMseal = 462;
constexpr size_t kMostRoots = 32;

struct Root {
  uintptr_t start;
  size_t size;
};
constinit Root sealed_roots[kMostRoots] = {};
constinit size_t root_count = 0;

}  // namespace

void seal_root(uintptr_t start, size_t size) {
  if (!protect(start, size, Protection::read)) return;
  const size_t place = add_relaxed(root_count, 1) - 1;
  if (place < kMostRoots) sealed_roots[place] = {start, size};
}

void make_seals_final() {
  // Android kills a caller of a system call that it does not list, and lists this one from API 36.
#if !defined(STICKY_LIBC_BIONIC)
  for (const Root& root : sealed_roots) {
    if (root.size != 0) sys(kSysMseal, root.start, root.size, 0);
  }
#endif
}

}  // namespace sticky::os
