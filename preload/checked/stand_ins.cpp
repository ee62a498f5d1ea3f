#include "stand_ins.h"

#include <algorithm>

#include "os/symbol_table.h"

namespace sticky::checked {
namespace {

// Volatile, so that the compiler cannot turn the loops into the calls that they replace.
using Bytes = const volatile unsigned char*;

void* move(void* to, const void* from, size_t size) {
  const bool backwards = address_of(to) > address_of(from);
  for (size_t done = 0; done < size; done++) {
    const size_t i = backwards ? size - 1 - done : done;
    static_cast<volatile unsigned char*>(to)[i] = static_cast<Bytes>(from)[i];
  }
  return to;
}

void* fill(void* to, int value, size_t size) {
  for (size_t i = 0; i < size; i++) static_cast<volatile char*>(to)[i] = value;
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

consteval uint32_t named(const char* name) { return os::gnu_hash_of(name); }

}  // namespace

// No table will do, since it would need relocating.
void* stand_in(uint32_t name) {
  const auto any = [](auto* function) { return reinterpret_cast<void*>(function); };
  if (name == named("memset")) return any(fill);
  if (name == named("memchr")) return any(find);
  if (name == named("memcmp")) return any(compare);
  if (name == named("strncmp")) return any(compare_texts);
  if (name == named("strnlen")) return any(length);
  if (name == named("strlen")) return any(+[](Bytes text) { return length(text, SIZE_MAX); });
  if (name == named("strcmp"))
    return any(+[](Bytes a, Bytes b) { return compare_texts(a, b, SIZE_MAX); });
  if (name == named("strchr"))
    return any(+[](Bytes text, int c) { return find(text, c, length(text, SIZE_MAX) + 1); });
  return any(move);  // memcpy and memmove
}

}  // namespace sticky::checked
