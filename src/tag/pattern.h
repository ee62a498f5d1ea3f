// Patterns: the eight bytes that a guard holds, or that freed memory is wiped with. The byte at
// address a is byte a % 8 of the word.
#pragma once

#include <bit>

#include "tag/carrier.h"

namespace sticky::tag {

// The one byte of every pattern where -fsticky=bounds code is present. Rare in text and in numbers.
constexpr uint8_t kRepeatedGuardByte = 223;

// Secret bytes from 0x80 to 0xfe: no terminator, ASCII letter, small number or -1 leaves one
// unchanged, and the word is no valid pointer.
uint64_t draw_pattern();

// Any range, aligned or not.
void fill(uintptr_t start, size_t size, uint64_t pattern);
// The first byte of the range that differs from the pattern, or 0.
uintptr_t find_damage(uintptr_t start, size_t size, uint64_t pattern);
// Whether a range of whole words is all zero.
bool is_zero(uintptr_t start, size_t size);

STICKY_INLINE uint8_t byte_of(uint64_t pattern, uintptr_t address) {
  return static_cast<uint8_t>(pattern >> (address * 8 % 64));
}

STICKY_INLINE bool byte_holds(uintptr_t address, uint64_t pattern) {
  return *pointer_to<uint8_t>(address) == byte_of(pattern, address);
}

using Word __attribute__((may_alias)) = uint64_t;
STICKY_INLINE Word& word_at(uintptr_t address) { return *reinterpret_cast<Word*>(address); }

// For the redzone of a neighbour, whose own thread may be writing the same value over it.
#ifdef STICKY_THREAD_SANITIZER
__attribute__((no_sanitize("thread"), noinline)) inline
#else
STICKY_INLINE
#endif
    uint64_t
    load_guard_word(uintptr_t address) {
  return word_at(address);
}

}  // namespace sticky::tag
