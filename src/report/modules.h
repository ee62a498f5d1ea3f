// The loaded program and its libraries. Nothing here calls malloc or opens a descriptor.
#pragma once

#include <elf.h>

#include <span>
#include <string_view>

#include "os/text.h"

namespace sticky::report {

// Points into the loader's data, so it is good for as long as the module stays loaded.
struct Module {
  const char* name = "";  // as the loader has it: it may be relative, and the program's is empty
  uintptr_t base = 0;     // address - base is the address in the ELF file, a report's "offset"
  std::span<const Elf64_Phdr> headers;

  // The loaded segment that holds this address, or null.
  [[nodiscard]] const Elf64_Phdr* segment_at(uintptr_t address) const;
  [[nodiscard]] bool holds(uintptr_t address) const { return segment_at(address) != nullptr; }
  // The first header of this type, or null.
  [[nodiscard]] const Elf64_Phdr* header(uint32_t type) const;
  // The contents of the first note of this owner and type; empty if there is none.
  [[nodiscard]] std::span<const uint8_t> note(std::string_view owner, uint32_t type) const;
  [[nodiscard]] std::span<const uint8_t> build_id() const { return note("GNU", NT_GNU_BUILD_ID); }
  // The file's absolute path, where that can be had. May call readlink.
  void write_path(os::TextWriter& out) const;
};

Module program();

// The module that holds code which this thread is running. Takes no lock, is async-signal-safe, and
// makes no system call but futex. Before glibc 2.35 and with other libcs it can miss a library that
// dlopen brought, while another is being unloaded.
bool find_running_module(uintptr_t address, Module& module);

// The module that holds any address. Where the above can miss, this goes on to for_each_module.
bool find_module(uintptr_t address, Module& module);

// Whether the module at `address` is known to stay loaded for good.
bool is_permanent(uintptr_t address);

// Calls `visit` for each module, the program first, until it returns true. Holds the loader's list
// lock meanwhile, so call it under no lock of ours.
void for_each_module(bool (*visit)(const Module& module, void* context), void* context);

}  // namespace sticky::report
