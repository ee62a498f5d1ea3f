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
constinit bool seals_are_final = false;

void make_final([[maybe_unused]] const Root& root) {
  // Android kills a caller of a system call that it does not list, and lists this one from API 36.
#if !defined(STICKY_LIBC_BIONIC)
  if (root.size != 0) sys(kSysMseal, root.start, root.size, 0);
#endif
}

}  // namespace

void seal_root(uintptr_t start, size_t size) {
  if (!protect(start, size, Protection::read)) return;
  const size_t place = add_relaxed(root_count, 1) - 1;
  if (place < kMostRoots) sealed_roots[place] = {start, size};
  if (load_relaxed(seals_are_final)) make_final({start, size});
}

void make_seals_final() {
  store_relaxed(seals_are_final, true);
  for (const Root& root : sealed_roots) make_final(root);
}

}  // namespace sticky::os
