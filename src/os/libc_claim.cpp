// RTLD_DEEPBIND, and dlsym with a library's handle, pass us by. They would find libc's malloc and
// mix that heap with ours. The search stays as it is: the entries that it finds are made to point
// at our functions. That costs a dozen private pages, so it waits for the first such lookup.
#include <cerrno>

#include "os/libc.h"
#include "os/loaded_file.h"
#include "os/syscall.h"

namespace sticky::os {
namespace {

// Every call that takes or gives a block, apart from new and delete.
// clang-format off
constexpr char kAllocationCalls[][20] = {
    "malloc", "calloc", "realloc", "reallocarray", "free", "free_sized", "free_aligned_sized",
    "posix_memalign", "aligned_alloc", "memalign", "valloc", "pvalloc", "malloc_usable_size",
    "mallocx", "rallocx", "xallocx", "sallocx", "dallocx", "sdallocx", "nallocx",
    "__libc_malloc", "__libc_calloc", "__libc_realloc", "__libc_free",
    "__libc_memalign", "__libc_valloc", "__libc_pvalloc",
};
// clang-format on

// The files whose tables are yet to be changed. They are listed at start-up, because the loader's
// lock may be held for ever in a child of fork, and a later file that has an allocator keeps it.
struct Redirection {
  uintptr_t own_base;
  dl_phdr_info files[3];
  size_t count;
};
STICKY_SEALED Sealed<Redirection> redirection{};

constinit bool is_wanted = false;
enum Progress : int { kNotBegun, kBegun, kDone };
constinit int progress = kNotBegun;
constinit bool was_refused = false;

bool is_operator(const char* name) {
  return name_starts_with(name, "_Zn") || name_starts_with(name, "_Zd");
}

void redirect(const LoadedFile& other) {
  const SymbolTable ours(redirection.own_base, _DYNAMIC);
  const bool is_allocator = other.is_allocator();
  const bool edited = other.edit(other.all(), [&] {
    for (const Elf64_Sym& own : ours.all()) {
      const char* const name = ours.name(own);
      Elf64_Sym* const symbol = own.st_shndx != SHN_UNDEF ? other.find(name) : nullptr;
      if (symbol == nullptr || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) continue;
      // An operator that we have withdrawn is a library's own.
      if (is_operator(name) ? ELF64_ST_BIND(own.st_info) != STB_LOCAL
                            : is_allocator && is_allocation_call(name)) {
        store_relaxed(symbol->st_value, ours.base() + own.st_value - other.base());
      }
    }
  });
  if (!edited) store_relaxed(was_refused, true);
}

// A thread that comes second waits, but not for ever: fork may have left the first behind.
STICKY_COLD void redirect_listed() {
  constexpr int kWait = 128;  // FUTEX_WAIT_PRIVATE
  constexpr int kWake = 129;  // FUTEX_WAKE_PRIVATE
  constexpr timespec kPatience{.tv_sec = 2};
  if (int seen = kNotBegun; !__atomic_compare_exchange_n(&progress, &seen, kBegun, false,
                                                         __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE)) {
    while (load_acquire(progress) != kDone &&
           sys(SYS_futex, &progress, kWait, kBegun, &kPatience) != -ETIMEDOUT) {
    }
    if (load_acquire(progress) == kDone) return;
  }
  for (size_t i = 0; i < redirection.count; i++) redirect(LoadedFile(redirection.files[i]));
  store_release(progress, kDone);
  sys(SYS_futex, &progress, kWake, INT32_MAX);
}

bool lookups_come_to_us_first() {
  bool are_ours = false;
  any_file([&](const LoadedFile& file) {
    const Elf64_Sym* const symbol = file.find("dlsym");
    are_ours = symbol != nullptr && file.is_ours() && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL;
    return symbol != nullptr;
  });
  return are_ours;
}

}  // namespace

bool is_allocation_call(const char* name) {
  for (const char* const call : kAllocationCalls) {
    if (same_name(call, name)) return true;
  }
  return false;
}

void claim_malloc_symbols(bool cxx_runtime_too) {
  const bool can_wait = lookups_come_to_us_first();
  size_t count = 0;
  for_files_behind_us([&](const LoadedFile& ours, const LoadedFile& other) {
    redirection.own_base = ours.base();
    if (!other.is_allocator() && !(cxx_runtime_too && other.defines("_Znwm"))) return;
    if (can_wait && count < std::size(redirection.files)) {
      redirection.files[count++] = other.info();
    } else {
      redirect(other);
    }
  });
  __atomic_store_n(&redirection.count, count, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&is_wanted, __ATOMIC_SEQ_CST)) before_symbol_lookup();
}

void before_symbol_lookup() {
  if (load_acquire(progress) == kDone) return;
  __atomic_store_n(&is_wanted, true, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&redirection.count, __ATOMIC_SEQ_CST) != 0) redirect_listed();
}

const char* split_heap_note() {
  return load_relaxed(was_refused) ? "mprotect was refused, so RTLD_DEEPBIND and dlsym on libc "
                                     "lead to libc's heap; allow that call, or use mode=off"
                                   : nullptr;
}

}  // namespace sticky::os
