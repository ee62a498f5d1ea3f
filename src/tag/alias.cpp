#include "tag/alias.h"

#include <sys/mman.h>

#include <algorithm>

#include "tag/pattern.h"
#include "tag/plan.h"

namespace sticky::tag::alias {
namespace {

constexpr size_t kWindowSize = kTagCount * kAliasSize;
constexpr int kAdviceCollapse = 25;

}  // namespace

const char* start() {
  roots.window = os::map_sparse(kWindowSize, os::Protection::none, kWindowSize);
  if (roots.window == 0) return "2 TiB of address space (is there a `ulimit -v`?)";
  roots.shadow = static_cast<uint8_t*>(os::map_metadata(kAliasSize / kGranule));
  if (roots.shadow == nullptr) return "8 GiB of sparse memory (is there a `ulimit -d`?)";
  os::advise(address_of(roots.shadow), kAliasSize / kGranule, MADV_DONTDUMP);
  const uintptr_t backing = os::map_shared(kAliasSize);
  if (backing == 0) return "128 GiB of sparse shared memory (is vm.overcommit_memory 2?)";
  // Without it, freeing a block would create all its pages, and none would ever go back.
  if (!os::insist([&] { return os::advise(backing, os::page_size(), MADV_REMOVE); })) {
    os::unmap(backing, kAliasSize);
    return "madvise with MADV_REMOVE, which is refused (is this gVisor, or another sandbox?)";
  }
  return install_views(backing) ? nullptr : "a second mapping of shared memory (mremap is refused)";
}

uintptr_t map_backing() {
  const uintptr_t backing = os::map_shared(kAliasSize);
  if (backing == 0) return 0;
  // A sandbox may refuse what install_views needs. The heap never uses the last page.
  const uintptr_t last_page = backing + kAliasSize - os::page_size();
  if (os::map_again(backing, os::page_size(), last_page) &&
      os::advise(last_page, os::page_size(), MADV_DONTFORK)) {
    return backing;
  }
  os::unmap(backing, kAliasSize);
  return 0;
}

bool install_views(uintptr_t backing) {
  bool installed = true;
  for (unsigned view = 0; installed && view < kTagCount; view++) {
    const uintptr_t place = roots.window + (view * kAliasSize);
    installed = os::insist([&] { return os::map_again(backing, kAliasSize, place); });
  }
  os::unmap(backing, kAliasSize);
  // A core dump would create every page of every view.
  os::advise(roots.window, kWindowSize, MADV_DONTDUMP);
  // No child may share this heap, however it was made.
  return installed &&
         os::insist([] { return os::advise(roots.window, kWindowSize, MADV_DONTFORK); });
}

bool views_exist() { return os::is_readable(roots.window); }

void release_pages(uintptr_t start, size_t size) {
  if (!os::insist([&] { return os::advise(start, size, MADV_REMOVE); })) {
    os::set_bytes(pointer_to(start), 0, size);
  }
  if (roots.repeated_guard_byte) os::clear_pages(address_of(shadow_of(start)), size / kGranule);
}

void make_huge_page(uintptr_t start) {
  // The kernel collapses only a range that has a page. Reading creates one.
  (void)*pointer_to<volatile char>(start);
  os::advise(start, os::kHugePageSize, kAdviceCollapse);
}

void shade(uintptr_t pointer, size_t size) {
  if (!roots.repeated_guard_byte) return;
  const unsigned tag = tag_of(pointer);
  uint8_t* const shadow = shadow_of(pointer);
  os::set_bytes(shadow, tag, size / kGranule);
  if (size % kGranule != 0) shadow[size / kGranule] = last_shadow_byte(tag, size);
}

void unshade(uintptr_t pointer, size_t size) {
  if (!roots.repeated_guard_byte) return;
  constexpr size_t kWorthASystemCall = 64 * kKiB;
  const size_t bytes = align_up(size, kGranule) / kGranule;
  if (bytes >= kWorthASystemCall) {
    os::clear_pages(address_of(shadow_of(pointer)), bytes);
  } else {
    os::set_bytes(shadow_of(pointer), 0, bytes);
  }
}

}  // namespace sticky::tag::alias
