// Pages. Any call here may be refused at any time (limits, mlock, seccomp), so each says whether
// it worked. None changes errno.
#pragma once

#include <span>
#include <string_view>

#include "os/compiler.h"

namespace sticky::os {

#if defined(__x86_64__)
constexpr size_t kMaxPageSize = 4 * kKiB;
#else
constexpr size_t kMaxPageSize = 64 * kKiB;
#endif
constexpr size_t kHugePageSize = 2 * kMiB;

size_t page_size();

// `tagged` is read_write with MTE tags.
enum class Protection : uint8_t { none, read, read_write, tagged, read_execute };

// An address at which nothing is likely to be, in the part of the address space that the kernel
// fills last.
uintptr_t random_place();
// Gives up random places, for a process whose owner may be a sanitizer with plans for them.
void let_kernel_place();

// Private zeroed memory, or 0. It is at `place` if that is free, and without one at a random place.
[[nodiscard]] uintptr_t map(size_t size, Protection protection, size_t alignment = 0,
                            uintptr_t place = 0);
// Whether the kernel would grant so much writable memory now.
bool could_map(size_t size);
// Memory at `place`, or none at all.
[[nodiscard]] bool map_exactly(uintptr_t place, size_t size, Protection protection);
// The same, for tables that are mostly never touched: no swap is set aside.
[[nodiscard]] uintptr_t map_sparse(size_t size, Protection protection, size_t alignment = 0);
// Replaces a range that we own with fresh private memory, whatever the program did to it.
[[nodiscard]] bool remap(uintptr_t start, size_t size, Protection protection);
bool unmap(uintptr_t start, size_t size);
[[nodiscard]] bool protect(uintptr_t start, size_t size, Protection protection);
// madvise.
bool advise(uintptr_t start, size_t size, int advice);
// Gives private pages back; on success they read as zero.
[[nodiscard]] bool discard(uintptr_t start, size_t size);
// Zeroes any range. Its whole pages are discarded, so untouched ones stay that way.
void clear_pages(uintptr_t start, size_t size, bool shared = false);
// Faults a range in with one call, where the kernel can.
void populate(uintptr_t start, size_t size);
// Asks the kernel, so that a page which is not gives no signal.
bool is_readable(uintptr_t address);

// For start-up. Without huge pages, no advice on them is given unless the system needs it.
void allow_huge_pages(bool allowed);
bool huge_pages_allowed();
void prefer_huge_pages(uintptr_t start, size_t size);
void avoid_huge_pages(uintptr_t start, size_t size);

// Moves private pages over those at `to`, and leaves `from` unmapped. If that fails, `from` is as
// it was, but `to` may have been unmapped.
[[nodiscard]] bool move_pages(uintptr_t from, uintptr_t to, size_t size);

// Sparse zeroed memory that can be mapped more than once, with no descriptor; or 0.
[[nodiscard]] uintptr_t map_shared(size_t size);
// Maps the start of such memory again, over a range that we own.
[[nodiscard]] bool map_again(uintptr_t shared, size_t size, uintptr_t place);
// Sets a byte for each page of shared memory: odd if it may hold data.
[[nodiscard]] bool find_pages_in_use(uintptr_t start, size_t size, uint8_t* pages);

// For calls that have no good fallback. A shortage in the kernel is often over at once.
template <typename Call>
bool insist(Call call) {
  for (int attempt = 0; attempt < 3; attempt++) {
    if (call()) return true;
  }
  return false;
}

// Sparse zeroed memory between two inaccessible pages, for the library's own data; or null.
[[nodiscard]] void* map_metadata(size_t size);
void unmap_metadata(void* start, size_t size);

// The start of one of the kernel's small files on memory; empty if it cannot be read.
std::string_view read_setting(const char* path, std::span<char> buffer);

}  // namespace sticky::os
