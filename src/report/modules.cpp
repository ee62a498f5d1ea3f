#include "report/modules.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>

#include "os/libc.h"
#include "os/memory.h"
#include "os/syscall.h"

#if defined(STICKY_LIBC_GLIBC) && defined(DLFO_STRUCT_HAS_EH_DBASE)
#define STICKY_HAS_FIND_OBJECT
#endif

namespace sticky::report {
namespace {

std::span<const Elf64_Phdr> program_headers() {
  return {pointer_to<const Elf64_Phdr>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)};
}

bool search_modules(uintptr_t address, Module& module) {
  struct Search {
    uintptr_t address;
    Module* result;
    bool found;
  } search{address, &module, false};
  for_each_module(
      [](const Module& candidate, void* context) {
        auto& state = *static_cast<Search*>(context);
        state.found = candidate.holds(state.address);
        if (state.found) *state.result = candidate;
        return state.found;
      },
      &search);
  return search.found;
}

// Every linker puts the ELF header and the program headers at the start of the first segment.
std::span<const Elf64_Phdr> headers_at(uintptr_t start, uintptr_t end) {
  const auto& file = *pointer_to<const Elf64_Ehdr>(start);
  const bool is_elf = file.e_ident[EI_MAG0] == ELFMAG0 && file.e_ident[EI_MAG1] == ELFMAG1 &&
                      file.e_ident[EI_MAG2] == ELFMAG2 && file.e_ident[EI_MAG3] == ELFMAG3;
  if (!is_elf || file.e_phoff + (file.e_phnum * sizeof(Elf64_Phdr)) > end - start) return {};
  return {pointer_to<const Elf64_Phdr>(start + file.e_phoff), file.e_phnum};
}

// The list of modules that every loader keeps for debuggers, or null.
const r_debug* debugger_list() {
  const Module module = program();
  const Elf64_Phdr* const dynamic = module.header(PT_DYNAMIC);
  if (dynamic == nullptr) return nullptr;
  for (auto* entry = pointer_to<const Elf64_Dyn>(module.base + dynamic->p_vaddr);
       entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == DT_DEBUG) return pointer_to<const r_debug>(entry->d_un.d_ptr);
  }
  return nullptr;
}

// The record of a module that dlopen brought may be freed by another thread at any time.
bool can_follow([[maybe_unused]] const r_debug& list, [[maybe_unused]] const link_map* map) {
#ifdef STICKY_LIBC_BIONIC
  return true;  // its loader clears such records, and keeps their pages
#else
  constexpr int kUnloading = 2;  // RT_DELETE, which libcs declare in different scopes
  return os::is_readable(address_of(map)) && os::is_readable(address_of(&map->l_next)) &&
         static_cast<int>(load_relaxed(list.r_state)) != kUnloading;
#endif
}

// A library's code lies between its base and its dynamic section, so no module is read but the one
// at `address`. dlopen appends to the list: all up to the loader itself came with the program.
bool search_list(uintptr_t address, Module& module, bool late_too) {
  constexpr size_t kLongestList = 65536;  // a freed record may lead in a circle
  module = program();
  if (module.holds(address)) return true;
  const r_debug* const list = debugger_list();
  if (list == nullptr) return false;
  const uintptr_t loader = getauxval(AT_BASE);
  bool is_late = loader == 0;
  const link_map* map = list->r_map;
  for (size_t i = 0; i < kLongestList && map != nullptr; i++, map = load_relaxed(map->l_next)) {
    if (is_late && !(late_too && can_follow(*list, map))) break;
    const uintptr_t start = load_relaxed(map->l_addr);
    const uintptr_t end = address_of(load_relaxed(map->l_ld));
    if (address >= start && address < end && os::is_readable(start)) {
      module = {.name = map->l_name, .base = start, .headers = headers_at(start, end)};
      if (module.holds(address)) return true;
    }
    is_late = is_late || start == loader;
  }
  module = {};
  return false;
}

#ifdef STICKY_HAS_FIND_OBJECT

bool ask_loader(uintptr_t address, Module& module) {
  dl_find_object object;
  if (os::next_libc.find_object(pointer_to(address), &object) != 0) return false;
  const link_map* const map = object.dlfo_link_map;
  if (map == nullptr) return false;
  module.name = map->l_name;
  module.base = map->l_addr;
  // The program may have gaps, and the loader then gives the bounds of one segment.
  module.headers = map == _r_debug.r_map ? program_headers()
                                         : headers_at(address_of(object.dlfo_map_start),
                                                      address_of(object.dlfo_map_end));
  return true;
}

#endif

bool write_link(os::TextWriter& out, const char* link) {
  char target[1024];
  const long size = os::sys(SYS_readlinkat, AT_FDCWD, link, target, sizeof target);
  if (size <= 0 || size == sizeof target) return false;
  out << std::string_view(target, static_cast<size_t>(size));
  return true;
}

// The kernel names each mapping by its bounds, in hexadecimal without a prefix.
bool write_mapped_file(os::TextWriter& out, uintptr_t start, uintptr_t end) {
  os::Text<24> first;
  os::Text<24> last;
  first << os::Hex{align_down(start, os::page_size())};
  last << os::Hex{align_up(end, os::page_size())};
  os::Text<64> link;
  link << "/proc/self/map_files/" << first.c_str() + 2 << '-' << last.c_str() + 2;
  return write_link(out, link.c_str());
}

}  // namespace

const Elf64_Phdr* Module::segment_at(uintptr_t address) const {
  for (const Elf64_Phdr& segment : headers) {
    if (segment.p_type == PT_LOAD && address - base - segment.p_vaddr < segment.p_memsz)
      return &segment;
  }
  return nullptr;
}

const Elf64_Phdr* Module::header(uint32_t type) const {
  for (const Elf64_Phdr& segment : headers) {
    if (segment.p_type == type) return &segment;
  }
  return nullptr;
}

std::span<const uint8_t> Module::note(std::string_view owner, uint32_t type) const {
  for (const Elf64_Phdr& segment : headers) {
    uintptr_t next = base + segment.p_vaddr;
    if (segment.p_type != PT_NOTE || !holds(next)) continue;
    const size_t alignment = segment.p_align == 8 ? 8 : 4;
    const uintptr_t end = next + segment.p_memsz;
    while (next + sizeof(Elf64_Nhdr) <= end) {
      const auto& entry = *pointer_to<const Elf64_Nhdr>(next);
      const uintptr_t entry_owner = next + sizeof entry;
      const uintptr_t contents = align_up(entry_owner + entry.n_namesz, alignment);
      if (contents + entry.n_descsz > end) break;
      if (entry.n_type == type && entry.n_namesz == owner.size() + 1 &&
          std::string_view(pointer_to<const char>(entry_owner), owner.size()) == owner) {
        return {pointer_to<const uint8_t>(contents), entry.n_descsz};
      }
      next = align_up(contents + entry.n_descsz, alignment);
    }
  }
  return {};
}

void Module::write_path(os::TextWriter& out) const {
  if (name[0] != '/') {
    // The working directory may have changed since the module was loaded.
    if (const Elf64_Phdr* const first = header(PT_LOAD)) {
      const uintptr_t start = base + first->p_vaddr;
      if (write_mapped_file(out, start, start + first->p_filesz)) return;
    }
    if (headers.data() == program_headers().data()) {
      if (write_link(out, "/proc/self/exe")) return;
      if (const auto* const started_as = pointer_to<const char>(getauxval(AT_EXECFN))) {
        out << started_as;
        return;
      }
    }
  }
  out << name;
}

Module program() {
  Module module{.headers = program_headers()};
  if (const Elf64_Phdr* const own = module.header(PT_PHDR)) {
    module.base = address_of(module.headers.data()) - own->p_vaddr;
  }
  return module;
}

bool find_running_module(uintptr_t address, Module& module) {
#ifdef STICKY_HAS_FIND_OBJECT
  if (os::next_libc.find_object != nullptr) return ask_loader(address, module);
#endif
  return search_list(address, module, /*late_too=*/true);
}

bool find_module(uintptr_t address, Module& module) {
#ifdef STICKY_HAS_FIND_OBJECT
  if (os::next_libc.find_object != nullptr) return ask_loader(address, module);
#endif
  return find_running_module(address, module) || search_modules(address, module);
}

bool is_permanent(uintptr_t address) {
  Module module;
  return search_list(address, module, /*late_too=*/false);
}

void for_each_module(bool (*visit)(const Module& module, void* context), void* context) {
  struct Visitor {
    bool (*visit)(const Module&, void*);
    void* context;
  } visitor{visit, context};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* data) {
        const Module module{.name = info->dlpi_name != nullptr ? info->dlpi_name : "",
                            .base = info->dlpi_addr,
                            .headers = {info->dlpi_phdr, info->dlpi_phnum}};
        const auto& state = *static_cast<Visitor*>(data);
        return state.visit(module, state.context) ? 1 : 0;
      },
      &visitor);
}

}  // namespace sticky::report
