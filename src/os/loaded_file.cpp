#include "os/loaded_file.h"

#include <sys/mman.h>

#include "os/memory.h"
#include "os/syscall.h"

namespace sticky::os {
namespace {

const Elf64_Dyn* dynamic_section(const dl_phdr_info& info) {
  for (const Elf64_Phdr& segment : std::span(info.dlpi_phdr, info.dlpi_phnum)) {
    if (segment.p_type == PT_DYNAMIC)
      return pointer_to<Elf64_Dyn>(info.dlpi_addr + segment.p_vaddr);
  }
  return nullptr;
}

const char* without_folder(const char* path) {
  for (const char* letter = path; *letter != '\0'; letter++) {
    if (*letter == '/') path = letter + 1;
  }
  return path;
}

}  // namespace

LoadedFile::LoadedFile(const dl_phdr_info& info)
    : SymbolTable(info.dlpi_addr, dynamic_section(info)), info_(info) {}

bool LoadedFile::is_allocator() const {
  return defines("malloc") || defines("calloc") || defines("realloc") || defines("free");
}

bool LoadedFile::is_preload() const {
  return !any_file([this](const LoadedFile& user) {
    for (const Elf64_Dyn* each = user.dynamic(); each != nullptr && each->d_tag != DT_NULL;
         each++) {
      if (each->d_tag != DT_NEEDED) continue;
      const char* const needed = user.table<char>(DT_STRTAB) + each->d_un.d_val;
      if (same_name(without_folder(needed), without_folder(path()))) return true;
    }
    return false;
  });
}

LoadedFile::Pages LoadedFile::pages_of(uintptr_t start, size_t size) const {
  Pages pages{align_down(start, page_size()), align_up(start + size, page_size()), PROT_READ};
  bool is_read_only_now = false;
  for (const Elf64_Phdr& segment : std::span(info_.dlpi_phdr, info_.dlpi_phnum)) {
    const uintptr_t first = base() + segment.p_vaddr;
    if (start - first >= segment.p_memsz) continue;
    // The loader protects only the whole pages of this segment.
    if (segment.p_type == PT_GNU_RELRO) is_read_only_now = pages.end <= first + segment.p_memsz;
    if (segment.p_type != PT_LOAD) continue;
    if ((segment.p_flags & PF_W) != 0) pages.protection |= PROT_WRITE;
    if ((segment.p_flags & PF_X) != 0) pages.protection |= PROT_EXEC;
  }
  // This library edits itself only while it is being relocated, which is before that.
  if (is_read_only_now && !is_ours()) pages.protection &= ~PROT_WRITE;
  // On arm64 the symbols share a segment with the code. Pages that hold none of it can do without
  // PROT_EXEC, which many systems refuse for memory that has been written.
  if (pages.end <= address_of(table<char>(DT_STRTAB)) + entry(DT_STRSZ)) {
    pages.protection &= ~PROT_EXEC;
  }
  return pages;
}

bool LoadedFile::Pages::set_writable(bool writable) const {
  return (protection & PROT_WRITE) != 0 ||
         !failed(sys(SYS_mprotect, start, end - start, protection | (writable ? PROT_WRITE : 0)));
}

}  // namespace sticky::os
