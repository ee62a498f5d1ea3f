#include "os/memory.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "os/libc.h"
#include "os/process.h"
#include "os/random.h"
#include "os/syscall.h"
#include "os/text.h"

namespace sticky::os {
namespace {

constexpr int kProtMte = 0x20;
constexpr int kAdvicePopulateWrite = 23;
constexpr int kNoReplace = 0x100000;  // MAP_FIXED_NOREPLACE
constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;

// Where the next mapping is suggested. Mappings follow each other at random distances from a
// random start, so that they share page tables and leaves of the heap's map.
constinit uintptr_t cursor = 0;
constinit bool kernel_places = false;

constinit bool may_have_huge_pages = true;
constinit bool must_refuse_huge_pages = true;

using PageCall = long (*)(long, long, long, long, long, long);
struct PageCalls {
  PageCall mmap, munmap, madvise;
};
STICKY_SEALED Sealed<PageCalls> page_calls{};

// Returns the kernel's result. All three functions take integers, and return -1 on failure.
long call(PageCall function, long number, uintptr_t start, size_t size, long c = 0, long d = 0,
          long e = 0) {
  if (function == nullptr) return sys(number, start, size, c, d, e, 0);
  const int saved_errno = errno;
  const long result = function(static_cast<long>(start), static_cast<long>(size), c, d, e, 0);
  const int error = std::exchange(errno, saved_errno);
  return static_cast<int>(result) == -1 ? -error : result;
}

int bits_of(Protection protection) {
  switch (protection) {
    case Protection::none:
      return PROT_NONE;
    case Protection::read:
      return PROT_READ;
    case Protection::read_write:
      return PROT_READ | PROT_WRITE;
    case Protection::tagged:
      return PROT_READ | PROT_WRITE | kProtMte;
    case Protection::read_execute:
      return PROT_READ | PROT_EXEC;
  }
  return PROT_NONE;
}

long map_raw(uintptr_t hint, size_t size, Protection protection, int flags) {
#ifdef STICKY_THREAD_SANITIZER
  // The sanitizer has to see mappings, and it knows which addresses it can follow.
  return reinterpret_cast<long>(
      mmap(pointer_to(hint), size, bits_of(protection), flags & ~kNoReplace, -1, 0));
#else
  return call(page_calls.mmap, SYS_mmap, hint, size, bits_of(protection), flags, -1);
#endif
}

uintptr_t map_near(uintptr_t hint, size_t size, Protection protection, int flags) {
  const long result = map_raw(hint, size, protection, flags);
  return failed(result) ? 0 : static_cast<uintptr_t>(result);
}

// The initial stack, where AT_RANDOM points, shows how large the address space is (39 bits on
// Android).
uintptr_t top_of_addresses() {
  return std::min(std::bit_ceil(getauxval(AT_RANDOM)), uintptr_t{1} << 47);
}

uintptr_t suggest_place(size_t size, size_t alignment) {
  constexpr size_t kGapPages = 256;
  const size_t gap = (1 + (random() % kGapPages)) * page_size();
  uintptr_t seen = load_relaxed(cursor);
  uintptr_t place = 0;
  do {
    place = seen;
    if (place == 0 || place > top_of_addresses() / 8 * 7) place = random_place();
    place = align_up(place + gap, alignment);
  } while (!__atomic_compare_exchange_n(&cursor, &seen, place + size, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED));
  return place;
}

uintptr_t map_aligned(size_t size, Protection protection, size_t alignment, int flags) {
  alignment = std::max(alignment, page_size());
  size = align_up(size, page_size());
  const uintptr_t before = load_relaxed(cursor);
  const uintptr_t place = kernel_places ? 0 : suggest_place(size, alignment);
  const uintptr_t first = map_near(place, size, protection, flags);
  if (first == 0) store_relaxed(cursor, before);
  if (first % alignment == 0) return first;

  unmap(first, size);
  const size_t padded = size + alignment - page_size();
  const uintptr_t raw = map_near(0, padded, protection, flags);
  if (raw == 0) return 0;
  const uintptr_t start = align_up(raw, alignment);
  if (start != raw) unmap(raw, start - raw);
  if (start + size != raw + padded) unmap(start + size, raw + padded - start - size);
  return start;
}

}  // namespace

size_t page_size() {
#if defined(__x86_64__)
  return kMaxPageSize;  // the only size that this architecture has
#else
  static constinit size_t size = 0;
  if (load_relaxed(size) == 0) store_relaxed(size, getauxval(AT_PAGESZ));
  return load_relaxed(size);
#endif
}

void find_page_calls() {
  const auto find = [](const char* name) { return reinterpret_cast<PageCall>(libc_symbol(name)); };
  static_cast<PageCalls&>(page_calls) = {find("mmap"), find("munmap"), find("madvise")};
}

// This lies between the middle and the place of a PIE. So the lower half stays in one piece, for a
// program that reserves it, and for the runtimes that scatter their own mappings there.
uintptr_t random_place() {
  const uintptr_t top = top_of_addresses();
  return (top / 64 * 33) + (random() % ((top / 8) + 1));
}

void let_kernel_place() { kernel_places = true; }

uintptr_t map(size_t size, Protection protection, size_t alignment) {
  return map_aligned(size, protection, alignment, kPrivate);
}

// A sandbox may know only the older flags, and an older kernel ignores this one. The place is then
// a hint.
Outcome map_at(uintptr_t place, size_t size, Protection protection, bool accounted) {
  if (kernel_places) return Outcome::occupied;
  const int flags = kPrivate | (accounted ? 0 : MAP_NORESERVE) | (is_sandboxed() ? 0 : kNoReplace);
  const long start = map_raw(place, size, protection, flags);
  if (failed(start)) return start == -EEXIST ? Outcome::occupied : Outcome::refused;
  if (static_cast<uintptr_t>(start) == place) return Outcome::done;
  unmap(start, size);
  return Outcome::occupied;
}

// With MAP_FIXED_NOREPLACE the kernel looks for other mappings before it looks at any limit.
bool is_unmapped(uintptr_t start, size_t size) {
  const Outcome outcome = map_at(start, size, Protection::none);
  return outcome == Outcome::done ? unmap(start, size)
                                  : outcome == Outcome::refused && !is_sandboxed();
}

// An mremap that changes nothing, and fails where there is nothing.
bool is_mapped(uintptr_t address) {
  const uintptr_t page = align_down(address, page_size());
  return sys(SYS_mremap, page, page_size(), page_size(), 0) == static_cast<long>(page);
}

bool could_map(size_t size, unsigned count) {
  const uintptr_t start = map_near(0, size, Protection::read_write, kPrivate);
  const bool granted = start != 0 && (count == 1 || could_map(size, count - 1));
  if (start != 0) unmap(start, size);
  return granted;
}

uintptr_t map_sparse(size_t size, Protection protection, size_t alignment) {
  return map_aligned(size, protection, alignment, kPrivate | MAP_NORESERVE);
}

bool remap(uintptr_t start, size_t size, Protection protection) {
  return map_near(start, size, protection, kPrivate | MAP_NORESERVE | MAP_FIXED) == start;
}

bool unmap(uintptr_t start, size_t size) {
  return !failed(call(page_calls.munmap, SYS_munmap, start, size));
}

bool protect(uintptr_t start, size_t size, Protection protection) {
  return !failed(sys(SYS_mprotect, start, size, bits_of(protection)));
}

bool advise(uintptr_t start, size_t size, int advice) {
  return !failed(call(page_calls.madvise, SYS_madvise, start, size, advice));
}

bool suggest(uintptr_t start, size_t size, int advice) {
  return !is_sandboxed() && advise(start, size, advice);
}

bool discard(uintptr_t start, size_t size) { return advise(start, size, MADV_DONTNEED); }

void clear_pages(uintptr_t start, size_t size, bool shared) {
  const uintptr_t inner = align_up(start, page_size());
  const uintptr_t inner_end = align_down(start + size, page_size());
  if (inner < inner_end && advise(inner, inner_end - inner, shared ? MADV_REMOVE : MADV_DONTNEED)) {
    set_bytes(pointer_to(start), 0, inner - start);
    set_bytes(pointer_to(inner_end), 0, start + size - inner_end);
  } else {
    set_bytes(pointer_to(start), 0, size);
  }
}

void populate(uintptr_t start, size_t size) { suggest(start, size, kAdvicePopulateWrite); }

// A futex requeue compares a word without waiting, and every sandbox allows it.
bool is_readable(uintptr_t address) {
  address = align_down(address, 8);
  const long result = sys(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, address + 4, 1);
  return result >= 0 || result == -EAGAIN;
}

void allow_huge_pages(bool allowed) {
  char buffer[8];
  may_have_huge_pages = allowed;
  // The setting reads "[always] madvise never", with the brackets round the one in force.
  must_refuse_huge_pages =
      allowed ||
      !KernelFile("/sys/kernel/mm/transparent_hugepage/enabled").read(buffer).starts_with('a');
}

bool huge_pages_allowed() { return may_have_huge_pages; }

void prefer_huge_pages(uintptr_t start, size_t size) { suggest(start, size, MADV_HUGEPAGE); }

void avoid_huge_pages(uintptr_t start, size_t size) {
  if (must_refuse_huge_pages) suggest(start, size, MADV_NOHUGEPAGE);
}

bool enlarge(uintptr_t start, size_t size, size_t new_size, uintptr_t to) {
  // UCX's hook on mremap drops the target. So the kernel moves the pages, and hooks learn of it by
  // the munmap of where they were.
  if (failed(
          sys(SYS_mremap, start, size, new_size, to != 0 ? MREMAP_MAYMOVE | MREMAP_FIXED : 0, to)))
    return false;
  if (to != 0) call(page_calls.munmap, SYS_munmap, start, size);
  return true;
}

uintptr_t map_shared(size_t size) {
  // Aligned in memory as in the object, or it could not have huge pages.
  return map_aligned(size, Protection::read_write, kHugePageSize,
                     MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE);
}

bool map_again(uintptr_t shared, size_t size, uintptr_t place) {
  return !failed(sys(SYS_mremap, shared, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, place));
}

bool find_pages_in_use(uintptr_t start, size_t size, uint8_t* pages) {
  // mincore cannot tell a page that was swapped out from one that never existed.
  struct sysinfo system{};
  return !failed(sys(SYS_mincore, start, size, pages)) && !failed(sys(SYS_sysinfo, &system)) &&
         system.freeswap == system.totalswap;
}

void* map_metadata(size_t size) {
  const size_t page = page_size();
  size = align_up(size, page);
  const uintptr_t start = map_sparse(size + (2 * page), Protection::none);
  if (start == 0) return nullptr;
  if (size >= kHugePageSize) avoid_huge_pages(start + page, size);
  if (protect(start + page, size, Protection::read_write)) return pointer_to(start + page);
  unmap(start, size + (2 * page));
  return nullptr;
}

void unmap_metadata(void* start, size_t size) {
  const size_t page = page_size();
  unmap(address_of(start) - page, align_up(size, page) + (2 * page));
}

KernelFile::KernelFile(const char* path)
    : descriptor(is_sandboxed() ? -1 : sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC)) {}

KernelFile KernelFile::own(const char* name) {
  const bool is_first = is_sandboxed() || thread_id() == process_id();
  Text<32> path;
  return KernelFile((path << (is_first ? "/proc/self/" : "/proc/thread-self/") << name).c_str());
}

KernelFile::~KernelFile() {
  if (*this) sys(SYS_close, descriptor);
}

std::string_view KernelFile::read(std::span<char> buffer, long offset) const {
  const long size = !*this ? 0
                           : sys(offset < 0 ? SYS_read : SYS_pread64, descriptor, buffer.data(),
                                 buffer.size(), offset);
  return {buffer.data(), failed(size) ? 0 : static_cast<size_t>(size)};
}

}  // namespace sticky::os
