#include "isolate/symbols.h"

#include <algorithm>

#include "config/file.h"
#include "config/words.h"
#include "os/memory.h"
#include "report/hash.h"

namespace sticky::isolate {
namespace {

std::string_view before(std::string_view text, size_t end) {
  return {text.data(), std::min(end, text.size())};
}

// Without a version, or the suffix of a part that the compiler has split off.
std::string_view stem_of(std::string_view name) {
  const auto ends_stem = [](char letter) { return letter == '.' || letter == '@'; };
  return {name.begin(), std::ranges::find_if(name, ends_stem)};
}

bool take(std::string_view& text, std::string_view prefix) {
  if (!config::begins(text, prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// The identifiers of a name in the Itanium C++ ABI, as far as they are plain.
class MangledName {
 public:
  explicit MangledName(std::string_view symbol) : rest_(symbol) {
    if (!take(rest_, "_Z")) rest_ = {};
    nested_ = take(rest_, "N");
    while (nested_ && (take(rest_, "K") || take(rest_, "R") || take(rest_, "O"))) {
    }
  }

  // Empty at the end. A constructor goes by its class's name.
  std::string_view next() {
    if (!nested_ && !last_.empty()) return {};
    if (take(rest_, "C1") || take(rest_, "C2")) return last_;
    take(rest_, "L");
    do {
      last_ = take_identifier();
    } while (config::begins(last_, "_GLOBAL__N"));  // an unnamed namespace
    while (take(rest_, "B")) take_identifier();  // an ABI tag
    return last_;
  }

  // Whether the function's own name was the last one read. Template arguments may follow it.
  [[nodiscard]] bool at_end() const {
    return !nested_ || rest_.starts_with('E') || rest_.starts_with('I');
  }

 private:
  std::string_view take_identifier() {
    size_t length = 0;
    while (!rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9' && length < rest_.size()) {
      length = (length * 10) + static_cast<size_t>(rest_[0] - '0');
      rest_.remove_prefix(1);
    }
    const std::string_view identifier = before(rest_, length);
    rest_.remove_prefix(identifier.size());
    return identifier;
  }

  std::string_view rest_;
  std::string_view last_;
  bool nested_;
};

class Image {
 public:
  explicit Image(std::span<const char> bytes) : bytes_(bytes) {}

  // Empty if it does not lie within the file.
  template <typename T>
  [[nodiscard]] std::span<const T> array(size_t offset, size_t count) const {
    if (offset > bytes_.size() || offset % alignof(T) != 0 ||
        count > (bytes_.size() - offset) / sizeof(T)) {
      return {};
    }
    return {reinterpret_cast<const T*>(bytes_.data() + offset), count};
  }

  [[nodiscard]] bool holds(size_t offset, uintptr_t memory, size_t size) const {
    return std::ranges::equal(array<char>(offset, size),
                              std::span(pointer_to<const char>(memory), size));
  }

 private:
  std::span<const char> bytes_;
};

// An upgrade may have replaced the file since it was loaded. The notes hold the build id.
bool is_file_of(const report::Module& module, const Image& image, const Elf64_Ehdr& header) {
  return image.holds(header.e_phoff, address_of(module.headers.data()),
                     module.headers.size_bytes()) &&
         std::ranges::all_of(module.headers, [&](const Elf64_Phdr& segment) {
           const uintptr_t start = module.base + segment.p_vaddr;
           return segment.p_type != PT_NOTE || !module.holds(start) ||
                  image.holds(segment.p_offset, start, segment.p_filesz);
         });
}

}  // namespace

bool names_symbol(std::string_view wanted, std::string_view symbol) {
  if (wanted == symbol || wanted == stem_of(symbol)) return true;
  MangledName name(symbol);
  do {
    const std::string_view identifier = name.next();
    if (identifier.empty() || !take(wanted, identifier)) return false;
  } while (take(wanted, "::"));
  return wanted.empty() && name.at_end();
}

uint64_t key_of_wanted(std::string_view wanted) { return report::hash_of(stem_of(wanted)); }

std::array<uint64_t, 2> keys_of_symbol(std::string_view symbol) {
  uint64_t key = 0;
  MangledName name(symbol);
  for (std::string_view part = name.next(); !part.empty(); part = name.next()) {
    if (key != 0) key = report::hash_of(std::string_view("::"), key);
    const std::string_view stem = stem_of(part);
    key = report::hash_of(stem, key);
    if (stem.size() != part.size()) break;
  }
  return {key_of_wanted(symbol), key};
}

bool for_each_function(const report::Module& module, const char* path,
                       void (*visit)(std::string_view name, const Elf64_Sym& symbol, void* context),
                       void* context) {
  const std::span<const char> bytes = config::File(path).map();
  const Image image(bytes);
  const auto header = image.array<Elf64_Ehdr>(0, 1);
  const bool is_right_file = !header.empty() && is_file_of(module, image, header[0]);
  const auto sections = is_right_file
                            ? image.array<Elf64_Shdr>(header[0].e_shoff, header[0].e_shnum)
                            : std::span<const Elf64_Shdr>{};
  const bool has_symtab = std::ranges::count(sections, SHT_SYMTAB, &Elf64_Shdr::sh_type) != 0;
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != (has_symtab ? SHT_SYMTAB : SHT_DYNSYM)) continue;
    if (table.sh_link >= sections.size()) continue;
    const Elf64_Shdr& strings = sections[table.sh_link];
    const auto names = image.array<char>(strings.sh_offset, strings.sh_size);
    if (names.empty() || names.back() != '\0') continue;
    for (const Elf64_Sym& symbol :
         image.array<Elf64_Sym>(table.sh_offset, table.sh_size / sizeof(Elf64_Sym))) {
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
          symbol.st_name < names.size()) {
        visit(&names[symbol.st_name], symbol, context);
      }
    }
  }
  if (!bytes.empty()) os::unmap(address_of(bytes.data()), bytes.size());
  return is_right_file;
}

}  // namespace sticky::isolate
