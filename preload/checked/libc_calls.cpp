#include "libc_calls.h"

#include "bounds.h"
#include "config/libc_checks.h"
#include "os/libc.h"
#include "runtime/startup.h"

namespace sticky::checked {

STICKY_SEALED os::Sealed<LibcTable> libc_table{};

namespace {

// Another library's IFUNC resolver may make a basic call before the loader has relocated us.
bool is_relocated() {
  static constinit const volatile void* volatile self = &self;
  return self == &self;
}

// Before glibc 2.38, what stands in for a C23 call: it lacks only the prefix 0b.
void* older_form(size_t index) {
  std::string_view name = kLibcNames[index];
  if (!name.starts_with("__isoc23_")) return nullptr;
  os::Text<32> older;
  if (name.ends_with("scanf")) older << "__isoc99_";
  name.remove_prefix(sizeof "__isoc23_" - 1);
  older << name;
  return os::libc_symbol(older.c_str());
}

// Only the first caller fills the table. Nobody waits for it, since it may be this very thread.
void fill_table() {
  static constinit bool begun = false;
  if (!is_relocated() || __atomic_exchange_n(&begun, true, __ATOMIC_RELAXED)) return;
  std::array<void*, kLibcNames.size()> found;
  for (size_t i = 0; i < kBasicCalls; i++) found[i] = os::libc_symbol(kLibcNames[i]);
  os::next_libc_symbols(std::span(kLibcNames).subspan(kBasicCalls), &found[kBasicCalls]);
  for (size_t i = 0; i < found.size(); i++) {
    store_relaxed(libc_table.functions[i], found[i] != nullptr ? found[i] : older_form(i));
  }
  libc_table.seal();
  config::remove_libc_detour(config::Detour::libc_unknown);
}

// Now and not at the first call, which may be in a signal handler or a sandbox.
__attribute__((constructor)) void start_libc_checks() {
  fill_table();
  runtime::ensure_started();
  if (!checks_are_on()) config::add_libc_detour(config::Detour::checks_off);
  if (config::options.strict()) config::add_libc_detour(config::Detour::readers);
}

// Stand-ins for the basic calls. They are volatile so that the compiler cannot turn them into the
// calls that they replace.
using Bytes = const volatile unsigned char*;

void* move(void* to, const void* from, size_t size) {
  const bool backwards = address_of(to) > address_of(from);
  for (size_t done = 0; done < size; done++) {
    const size_t i = backwards ? size - 1 - done : done;
    static_cast<volatile unsigned char*>(to)[i] = static_cast<Bytes>(from)[i];
  }
  return to;
}

template <typename Item, typename Value>
Item* fill(Item* to, Value value, size_t count) {
  for (size_t i = 0; i < count; i++) static_cast<volatile Item*>(to)[i] = value;
  return to;
}

size_t length(Bytes text, size_t bound) {
  size_t i = 0;
  while (i < bound && text[i] != 0) i++;
  return i;
}

Bytes find(Bytes bytes, int wanted, size_t size) {
  for (size_t i = 0; i < size; i++) {
    if (bytes[i] == static_cast<unsigned char>(wanted)) return bytes + i;
  }
  return nullptr;
}

int compare(Bytes first, Bytes second, size_t size) {
  for (size_t i = 0; i < size; i++) {
    if (first[i] != second[i]) return first[i] - second[i];
  }
  return 0;
}

int compare_texts(Bytes first, Bytes second, size_t bound) {
  return compare(first, second, std::min(length(first, bound) + 1, bound));
}

// No table will do, since it would need relocating.
void* stand_in(size_t index) {
  const auto is = [=](LibcName name) { return index == name.index; };
  const auto any = [](auto* function) { return reinterpret_cast<void*>(function); };
  if (is("memcpy") || is("memmove")) return any(move);
  if (is("memset")) return any(fill<char, int>);
  if (is("wmemset")) return any(fill<wchar_t, wchar_t>);
  if (is("memchr")) return any(find);
  if (is("memcmp")) return any(compare);
  if (is("strncmp")) return any(compare_texts);
  if (is("strnlen")) return any(length);
  if (is("strlen")) return any(+[](Bytes text) { return length(text, SIZE_MAX); });
  if (is("strcmp")) return any(+[](Bytes a, Bytes b) { return compare_texts(a, b, SIZE_MAX); });
  if (is("strchr")) {
    return any(+[](Bytes text, int c) { return find(text, c, length(text, SIZE_MAX) + 1); });
  }
  return nullptr;  // mempcpy is made from memmove until libc is known
}

}  // namespace

void* find_early(size_t index) {
  fill_table();
  void* function = load_relaxed(libc_table.functions[index]);
  if (function != nullptr || libc_is_known()) return load_relaxed(libc_table.functions[index]);
  // The search itself may make basic calls, so those must not start another.
  if (index < kBasicCalls) return stand_in(index);
  os::next_libc_symbols(std::span(kLibcNames).subspan(index, 1), &function);
  return function;
}

}  // namespace sticky::checked
