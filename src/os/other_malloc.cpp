#include "os/other_malloc.h"

#include <algorithm>

#include "os/libc.h"
#include "os/loaded_file.h"
#include "os/text.h"

namespace sticky::os {
namespace {

// An allocator has to have its own malloc_usable_size, since nobody else knows its blocks. This
// guess decides only what is said of the process: a call that reaches us is served either way.
bool is_wrapper(const LoadedFile& file) {
  return !file.defines("malloc_usable_size") &&
         (file.can_pass_calls_on() || file.imports("__libc_malloc"));
}

// Whether `name` is like mi_free or tc_new: it has the prefix of the allocator's own name for
// malloc, and takes or gives a block.
bool handles_blocks(const LoadedFile& allocator, std::string_view name) {
  const size_t prefix = name.find('_');
  if (prefix == 0 || prefix == std::string_view::npos) return false;
  Text<32> its_malloc;
  its_malloc << std::string_view(name.data(), prefix) << "_malloc";
  const auto has = [name](const char* word) { return name.find(word) != std::string_view::npos; };
  return allocator.defines(its_malloc.c_str()) &&
         (has("alloc") || has("free") || has("new") || has("delete") || has("align") ||
          has("dup") || has("size") || has("expand") || has("realpath"));
}

// Such an allocator promises that its own names and the standard ones can be mixed.
bool is_called_by_its_own_names(const LoadedFile& allocator) {
  return any_file([&](const LoadedFile& user) {
    return std::ranges::any_of(user.all(), [&](const Elf64_Sym& symbol) {
      return symbol.st_shndx == SHN_UNDEF && allocator.defines(user.name(symbol)) &&
             handles_blocks(allocator, user.name(symbol));
    });
  });
}

}  // namespace

OtherMalloc find_other_malloc() {
  OtherMalloc other{};
  bool is_in_front = true;
  any_file([&](const LoadedFile& file) {
    is_in_front = is_in_front && !file.is_ours();
    if (file.is_ours() || !file.is_allocator()) return false;
    const bool is_libc = file.address("malloc") == reinterpret_cast<void*>(next_libc.heap.malloc);
    other.stands_in_front = other.stands_in_front || is_in_front;
    other.needs_our_calls =
        is_libc ? is_in_front
                : file.is_sanitizer() || (!is_in_front && is_called_by_its_own_names(file));
    if (other.owner == nullptr && (other.needs_our_calls || (is_in_front && !is_wrapper(file)))) {
      other.owner = file.path();
    }
    return is_libc || other.needs_our_calls;
  });
  return other;
}

}  // namespace sticky::os
