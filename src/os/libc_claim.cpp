// RTLD_DEEPBIND, and dlsym with a library's handle, pass us by. They would find libc's malloc and
// mix that heap with ours. The search stays as it is: the entries that it finds are made to point
// at our functions.
#include <sys/mman.h>

#include <array>

#include "os/libc.h"
#include "os/symbol_table.h"
#include "os/syscall.h"

namespace sticky::os {
namespace {

// Every call that takes or gives a block. libc's reallocarray goes through realloc.
constexpr std::array kAllocationCalls = {
    "malloc",
    "free",
    "calloc",
    "realloc",
    "posix_memalign",
    "aligned_alloc",
    "memalign",
    "valloc",
    "pvalloc",
    "mallocx",
    "malloc_usable_size",
    "rallocx",
    "xallocx",
    "sallocx",
    "dallocx",
    "sdallocx",
    "free_aligned_sized",
    "nallocx",
    "free_sized",
    "__libc_malloc",
    "__libc_calloc",
    "__libc_realloc",
    "__libc_free",
    "__libc_memalign",
    "__libc_valloc",
    "__libc_pvalloc",
};

struct Claim {
  std::array<void*, kAllocationCalls.size()> libc_originals;
  const char* failure;
};
STICKY_SEALED Sealed<Claim> claim{};

// The protection of the segment that holds `address`, or -1.
int protection_at(uintptr_t address) {
  struct Search {
    uintptr_t address;
    int protection;
  } search{address, -1};
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* context) {
        auto& state = *static_cast<Search*>(context);
        for (const Elf64_Phdr& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          const uintptr_t offset = state.address - module->dlpi_addr - segment.p_vaddr;
          if (segment.p_type != PT_LOAD || offset >= segment.p_memsz) continue;
          state.protection = PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                             ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
          return 1;
        }
        return 0;
      },
      &search);
  return search.protection;
}

// Changes to one module's table, made together so that a refusal leaves all of it as it was.
class Redirection {
 public:
  Redirection(const SymbolTable& own, const SymbolTable& other) : own_(own), other_(other) {}

  void add_allocation_calls() {
    for (const char* const name : kAllocationCalls) add(name);
  }

  void add_operators() {
    for (const Elf64_Sym& symbol : own_.all()) {
      const char* const name = own_.name(symbol);
      if (name[0] == '_' && name[1] == 'Z' && (name[2] == 'n' || name[2] == 'd')) add(name);
    }
  }

  [[nodiscard]] bool apply() const {
    if (count_ == 0) return true;
    const uintptr_t start = align_down(lowest_, page_size());
    const uintptr_t end = align_up(highest_ + sizeof(Elf64_Sym), page_size());
    int protection = protection_at(lowest_);
    if (protection < 0) return false;
    // On arm64 the table shares a segment with the code. Pages that hold none of it can do without
    // PROT_EXEC, which many systems refuse for memory that has been written.
    if (end <= other_.end_of_strings()) protection &= ~PROT_EXEC;
    if (failed(sys(SYS_mprotect, start, end - start, protection | PROT_WRITE))) return false;
    for (const Change& change : std::span(changes_).first(count_)) {
      store_relaxed(change.symbol->st_value, change.target - other_.base());
    }
    sys(SYS_mprotect, start, end - start, protection);
    return true;
  }

 private:
  struct Change {
    Elf64_Sym* symbol;
    uintptr_t target;
  };

  void add(const char* name) {
    Elf64_Sym* const symbol = other_.find(name);
    if (symbol == nullptr || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) return;
    const Elf64_Sym* const ours = own_.find(name);
    if (ours == nullptr || count_ == changes_.size()) return;
    changes_[count_++] = {symbol, address_of(own_.address(*ours))};
    if (address_of(symbol) < lowest_) lowest_ = address_of(symbol);
    if (address_of(symbol) > highest_) highest_ = address_of(symbol);
  }

  static constexpr size_t kOperatorForms = 20;

  const SymbolTable& own_;
  const SymbolTable& other_;
  std::array<Change, kAllocationCalls.size() + kOperatorForms> changes_;
  size_t count_ = 0;
  uintptr_t lowest_ = UINTPTR_MAX;
  uintptr_t highest_ = 0;
};

// Returns why it could not be done, or null.
const char* redirect_later_modules(bool cxx_runtime_too) {
  const link_map* const own = own_module_before_libc();
  if (own == nullptr) return nullptr;
  const SymbolTable libc(*libc_module());
  for (size_t i = 0; i < kAllocationCalls.size(); i++) {
    if (const Elf64_Sym* const symbol = libc.find(kAllocationCalls[i])) {
      claim.libc_originals[i] = libc.address(*symbol);
    }
  }
  const SymbolTable ours(*own);
  bool complete = true;
  // No other thread can be changing the list: to start one, or to open a module, is to allocate.
  for (const link_map* module = own->l_next; module != nullptr; module = module->l_next) {
    const SymbolTable table(*module);
    const bool is_allocator = table.find("malloc") != nullptr;
    Redirection redirection(ours, table);
    if (is_allocator) redirection.add_allocation_calls();
    if ((is_allocator || cxx_runtime_too) && table.find("_Znwm") != nullptr) {
      redirection.add_operators();
    }
    complete &= redirection.apply();
  }
  return complete ? nullptr
                  : "mprotect was refused at start-up, so RTLD_DEEPBIND and dlsym on libc lead "
                    "to libc's heap; allow that call, or use mode=off";
}

}  // namespace

void claim_malloc_symbols(bool cxx_runtime_too) {
  claim.failure = redirect_later_modules(cxx_runtime_too);
  claim.seal();
}

const char* split_heap_note() { return claim.failure; }

void* unclaimed_libc_symbol(const char* name) {
  for (size_t i = 0; i < kAllocationCalls.size(); i++) {
    if (same_name(kAllocationCalls[i], name)) return claim.libc_originals[i];
  }
  return nullptr;
}

}  // namespace sticky::os
