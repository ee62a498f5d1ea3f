#include "os/memory.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "os/libc.h"
#include "os/random.h"
#include "os/syscall.h"

namespace sticky::os {
namespace {

constexpr int kProtMte = 0x20;
constexpr int kAdvicePopulateWrite = 23;
constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;

// Where the next mapping is suggested. Mappings follow each other at random distances from a
// random start, so that they share page tables and leaves of the heap's map.
constinit uintptr_t cursor = 0;
constinit bool kernel_places = false;

constinit bool may_have_huge_pages = true;
constinit bool must_refuse_huge_pages = true;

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

uintptr_t map_raw(uintptr_t hint, size_t size, Protection protection, int flags) {
#ifdef STICKY_THREAD_SANITIZER
  // The sanitizer has to see mappings, and it knows which addresses it can follow.
  const long result =
      reinterpret_cast<long>(mmap(pointer_to(hint), size, bits_of(protection), flags, -1, 0));
#else
  const long result = sys(SYS_mmap, hint, size, bits_of(protection), flags, -1, 0);
#endif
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
    if (place == 0 || place > top_of_addresses() / 2) place = random_place();
    place = align_up(place + gap, alignment);
  } while (!__atomic_compare_exchange_n(&cursor, &seen, place + size, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED));
  return place;
}

uintptr_t map_aligned(size_t size, Protection protection, size_t alignment, int flags,
                      uintptr_t place = 0) {
  alignment = std::max(alignment, page_size());
  size = align_up(size, page_size());
  const uintptr_t before = load_relaxed(cursor);
  if (place == 0 && !kernel_places) place = suggest_place(size, alignment);
  const uintptr_t first = map_raw(place, size, protection, flags);
  if (first == 0) store_relaxed(cursor, before);
  if (first % alignment == 0) return first;

  unmap(first, size);
  const size_t padded = size + alignment - page_size();
  const uintptr_t raw = map_raw(0, padded, protection, flags);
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

uintptr_t random_place() {
  const uintptr_t top = top_of_addresses();
  return (top / 8) + (random() % ((top / 4) + 1));
}

void let_kernel_place() { kernel_places = true; }

uintptr_t map(size_t size, Protection protection, size_t alignment, uintptr_t place) {
  return map_aligned(size, protection, alignment, kPrivate, place);
}

bool could_map(size_t size) {
  const uintptr_t start = map_raw(0, size, Protection::read_write, kPrivate);
  if (start != 0) unmap(start, size);
  return start != 0;
}

bool map_exactly(uintptr_t place, size_t size, Protection protection) {
  const uintptr_t start = map_raw(place, size, protection, kPrivate);
  if (start != place && start != 0) unmap(start, size);
  return start == place;
}

uintptr_t map_sparse(size_t size, Protection protection, size_t alignment) {
  return map_aligned(size, protection, alignment, kPrivate | MAP_NORESERVE);
}

bool remap(uintptr_t start, size_t size, Protection protection) {
  return map_raw(start, size, protection, kPrivate | MAP_FIXED) == start;
}

bool unmap(uintptr_t start, size_t size) { return !failed(sys(SYS_munmap, start, size)); }

bool protect(uintptr_t start, size_t size, Protection protection) {
  return !failed(sys(SYS_mprotect, start, size, bits_of(protection)));
}

bool advise(uintptr_t start, size_t size, int advice) {
  return !failed(sys(SYS_madvise, start, size, advice));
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

void populate(uintptr_t start, size_t size) { advise(start, size, kAdvicePopulateWrite); }

// A futex requeue compares a word without waiting, and every sandbox allows it.
bool is_readable(uintptr_t address) {
  address = align_down(address, 8);
  return sys(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, address + 4, 1) != -EFAULT;
}

void allow_huge_pages(bool allowed) {
  char buffer[8];
  may_have_huge_pages = allowed;
  // The setting reads "[always] madvise never", with the brackets round the one in force.
  must_refuse_huge_pages =
      allowed ||
      !read_setting("/sys/kernel/mm/transparent_hugepage/enabled", buffer).starts_with('a');
}

bool huge_pages_allowed() { return may_have_huge_pages; }

void prefer_huge_pages(uintptr_t start, size_t size) { advise(start, size, MADV_HUGEPAGE); }

void avoid_huge_pages(uintptr_t start, size_t size) {
  if (must_refuse_huge_pages) advise(start, size, MADV_NOHUGEPAGE);
}

bool move_pages(uintptr_t from, uintptr_t to, size_t size) {
  return !failed(sys(SYS_mremap, from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to));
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

std::string_view read_setting(const char* path, std::span<char> buffer) {
  const long file = sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (failed(file)) return {};
  const long size = sys(SYS_read, file, buffer.data(), buffer.size());
  sys(SYS_close, file);
  return {buffer.data(), failed(size) ? 0 : static_cast<size_t>(size)};
}

}  // namespace sticky::os
