// RTLD_DEEPBIND, and dlsym with a library's handle, pass us by. They would find libc's malloc and
// mix that heap with ours. The search stays as it is: the entries that it finds are made to point
// at our functions. That costs a dozen private pages, so it waits for the first such lookup.
#include "os/libc.h"
#include "os/loaded_file.h"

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

struct Redirection {
  // How many of the files behind us came with the program. A later one that has an allocator keeps
  // it. 0 until start-up, and where the heap is not ours.
  size_t file_count;
  bool of_cxx_runtime;
};
STICKY_SEALED Sealed<Redirection> redirection{};

constinit bool is_wanted = false;
constinit bool is_done = false;
constinit bool was_refused = false;

bool is_operator(const char* name) {
  return name_starts_with(name, "_Zn") || name_starts_with(name, "_Zd");
}

void redirect(const LoadedFile& ours, const LoadedFile& other) {
  const bool is_allocator = other.is_allocator();
  if (!is_allocator && !(redirection.of_cxx_runtime && other.defines("_Znwm"))) return;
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

// Threads that race do the same work in turn, under the loader's lock.
STICKY_COLD void redirect_all() {
  size_t place = 0;
  for_files_behind_us([&](const LoadedFile& ours, const LoadedFile& other) {
    if (place++ < redirection.file_count) redirect(ours, other);
  });
  store_release(is_done, true);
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
  size_t count = 0;
  for_files_behind_us([&](const LoadedFile&, const LoadedFile&) { count++; });
  redirection.of_cxx_runtime = cxx_runtime_too;
  __atomic_store_n(&redirection.file_count, count, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&is_wanted, __ATOMIC_SEQ_CST) || !lookups_come_to_us_first()) redirect_all();
}

void before_symbol_lookup() {
  if (load_acquire(is_done)) return;
  __atomic_store_n(&is_wanted, true, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&redirection.file_count, __ATOMIC_SEQ_CST) != 0) redirect_all();
}

const char* split_heap_note() {
  return load_relaxed(was_refused) ? "mprotect was refused, so RTLD_DEEPBIND and dlsym on libc "
                                     "lead to libc's heap; allow that call, or use mode=off"
                                   : nullptr;
}

}  // namespace sticky::os
