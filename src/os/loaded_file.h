// The program and its libraries, in the order in which the loader searches them.
#pragma once

#include "os/symbol_table.h"

namespace sticky::os {

class LoadedFile : public SymbolTable {
 public:
  explicit LoadedFile(const dl_phdr_info& info);

  [[nodiscard]] const dl_phdr_info& info() const { return info_; }
  // "" for the program.
  [[nodiscard]] const char* path() const { return info_.dlpi_name; }
  // Whether it has a malloc, as libc and a wrapper of malloc do too.
  [[nodiscard]] bool is_allocator() const;
  [[nodiscard]] bool is_sanitizer() const { return defines("__sanitizer_get_allocated_size"); }
  // Whether no file has asked for it.
  [[nodiscard]] bool is_preload() const;
  // Whether it has the means to find a function that its own definition hides.
  [[nodiscard]] bool can_pass_calls_on() const { return imports("dlsym") || imports("dlvsym"); }

  // Calls `write` while the pages of `items`, which are in this file, are writable. False, and no
  // call, if the system refuses that.
  template <typename Item, typename Write>
  bool edit(std::span<Item> items, Write write) const {
    const Pages pages = pages_of(address_of(items.data()), items.size_bytes());
    if (!pages.set_writable(true)) return false;
    write();
    return pages.set_writable(false);
  }

 private:
  struct Pages {
    [[nodiscard]] bool set_writable(bool writable) const;

    uintptr_t start;
    uintptr_t end;
    int protection;
  };
  [[nodiscard]] Pages pages_of(uintptr_t start, size_t size) const;

  const dl_phdr_info& info_;
};

// Calls `visit` with each file until it returns true, and says whether it did. glibc and bionic
// hold the loader's lock meanwhile, which a thread may take again.
template <typename Visit>
bool any_file(Visit visit) {
  const auto step = [](dl_phdr_info* info, size_t /*size*/, void* context) -> int {
    return (*static_cast<Visit*>(context))(LoadedFile(*info)) ? 1 : 0;
  };
  return dl_iterate_phdr(step, &visit) != 0;
}

// Calls `visit(ours, other)` with each file that stands behind this library.
template <typename Visit>
void for_files_behind_us(Visit visit) {
  any_file([&](const LoadedFile& ours) {
    if (!ours.is_ours()) return false;
    bool is_behind = false;
    any_file([&](const LoadedFile& other) {
      if (is_behind) visit(ours, other);
      is_behind = is_behind || other.is_ours();
      return false;
    });
    return true;
  });
}

}  // namespace sticky::os
