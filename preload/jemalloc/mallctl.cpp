// From a name, or its numeric form (a MIB), to a control. In a MIB an index stands for itself and a
// word for its hash, so callers can cut MIBs short and patch them as jemalloc's manual shows.
#include <algorithm>
#include <array>
#include <cerrno>

#include "controls.h"
#include "next.h"

namespace sticky::jemalloc {
namespace {

constexpr size_t kLongestMib = 8;
using Mib = std::span<const size_t>;

// Takes the first part off a dotted name.
std::string_view take_part(std::string_view& name) {
  size_t size = 0;
  while (size < name.size() && name[size] != '.') size++;
  const std::string_view part(name.begin(), name.begin() + size);
  name.remove_prefix(std::min(size + 1, name.size()));
  return part;
}

size_t code_of(std::string_view part) {
  constexpr size_t kMostDigits = 9;
  const bool is_index = !part.empty() && part.size() <= kMostDigits &&
                        std::ranges::all_of(part, [](char c) { return c >= '0' && c <= '9'; });
  size_t code = is_index ? 0 : 0xcbf29ce484222325;  // FNV-1a
  for (const char letter : part) {
    code = is_index ? (code * 10) + (letter - '0')
                    : (code ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
  }
  return code;
}

// Empty if the name cannot be one of ours.
Mib parse(const char* text, std::array<size_t, kLongestMib>& storage) {
  std::string_view name = text != nullptr ? text : "";
  if (name.ends_with('.')) return {};
  size_t size = 0;
  while (!name.empty()) {
    if (size == storage.size()) return {};
    storage[size++] = code_of(take_part(name));
  }
  return {storage.data(), size};
}

enum class Match : uint8_t { none, prefix, whole };

Match match(Mib mib, std::string_view name, size_t& index) {
  index = 0;
  for (const size_t code : mib) {
    const std::string_view part = take_part(name);
    if (part.empty() || (part == "#" ? !is_arena(code) : code != code_of(part))) return Match::none;
    if (part == "#") index = code;
  }
  return name.empty() ? Match::whole : Match::prefix;
}

int serve(Mib mib, Exchange exchange) {
  for (const Control& control : controls()) {
    if (match(mib, control.name, exchange.index) == Match::whole) return control.serve(exchange);
  }
  return ENOENT;
}

}  // namespace

extern "C" {

STICKY_EXPORT int mallctl(const char* name, void* old_value, size_t* old_size, void* new_value,
                          size_t new_size) {
  STICKY_PASS_ON(mallctl, "mallctl", name, old_value, old_size, new_value, new_size);
  std::array<size_t, kLongestMib> storage;
  return serve(parse(name, storage), {old_value, old_size, new_value, new_size, 0});
}

STICKY_EXPORT int mallctlbymib(const size_t* mib, size_t size, void* old_value, size_t* old_size,
                               void* new_value, size_t new_size) {
  STICKY_PASS_ON(mallctlbymib, "mallctlbymib", mib, size, old_value, old_size, new_value, new_size);
  return serve({mib, size}, {old_value, old_size, new_value, new_size, 0});
}

STICKY_EXPORT int mallctlnametomib(const char* name, size_t* result, size_t* size) {
  STICKY_PASS_ON(mallctlnametomib, "mallctlnametomib", name, result, size);
  std::array<size_t, kLongestMib> storage;
  const Mib mib = parse(name, storage);
  const auto leads_to = [mib](const Control& control) {
    size_t index = 0;
    return match(mib, control.name, index) != Match::none;
  };
  if (mib.empty() || std::ranges::none_of(controls(), leads_to)) return ENOENT;
  *size = std::min(*size, mib.size());
  std::copy_n(mib.begin(), *size, result);
  return 0;
}

}  // extern "C"

}  // namespace sticky::jemalloc
