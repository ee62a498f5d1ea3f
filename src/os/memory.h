// Pages. Any call here may be refused at any time (limits, mlock, seccomp), so each says whether
// it worked. None changes errno.
//
// The calls that take pages from an address go through libc's own functions. MPI runtimes patch
// those, to learn that a buffer which they keep pinned has lost its pages.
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

// For start-up. Until then, the system is called directly.
void find_page_calls();

// An address at which nothing is likely to be, in the part of the address space that the kernel
// fills last.
uintptr_t random_place();
// Gives up random places, for a process whose owner may be a sanitizer with plans for them.
void let_kernel_place();

// What became of a request for particular addresses.
enum class Outcome : uint8_t { done, occupied, refused };

// Private zeroed memory at `place`, or none at all. The kernel refuses an `accounted` mapping that
// is larger than the machine's memory, and also a fork once several have grown together to that.
[[nodiscard]] Outcome map_at(uintptr_t place, size_t size, Protection protection,
                             bool accounted = false);
// Whether nothing is mapped in a range, as far as that can be told.
bool is_unmapped(uintptr_t start, size_t size);
// Whether anything, accessible or not, is mapped at an address.
bool is_mapped(uintptr_t address);
// Whether the kernel would now grant `count` writable mappings of this size together.
bool could_map(size_t size, unsigned count = 1);
// Private zeroed memory at a random place, or 0.
[[nodiscard]] uintptr_t map(size_t size, Protection protection, size_t alignment = 0);
// The same, for tables that are mostly never touched: no swap is set aside.
[[nodiscard]] uintptr_t map_sparse(size_t size, Protection protection, size_t alignment = 0);
// Replaces a range that we own with fresh private memory, whatever the program did to it.
[[nodiscard]] bool remap(uintptr_t start, size_t size, Protection protection);
bool unmap(uintptr_t start, size_t size);
[[nodiscard]] bool protect(uintptr_t start, size_t size, Protection protection);
// madvise.
bool advise(uintptr_t start, size_t size, int advice);
// The same for advice that we can do without. glibc's malloc gives none such, so a sandbox may kill
// for it, and there it is withheld.
bool suggest(uintptr_t start, size_t size, int advice);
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

// Makes one mapping longer, where it stands or by moving it to the unmapped addresses at `to`. On
// failure it is as it was: the kernel stops half-way only in a move that keeps the size.
[[nodiscard]] bool enlarge(uintptr_t start, size_t size, size_t new_size, uintptr_t to = 0);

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

// One of the kernel's files on memory, open for as long as this lives. A sandbox gets no call.
class KernelFile {
 public:
  explicit KernelFile(const char* path);
  // A file of this process in /proc, also once its first thread has ended.
  static KernelFile own(const char* name);
  ~KernelFile();
  KernelFile(const KernelFile&) = delete;
  KernelFile& operator=(const KernelFile&) = delete;

  explicit operator bool() const { return descriptor >= 0; }
  // What lies at `offset`, or the next part if that is negative. Empty at the end and on failure.
  std::string_view read(std::span<char> buffer, long offset = -1) const;

  const long descriptor;
};

}  // namespace sticky::os
