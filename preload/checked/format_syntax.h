// What the formats of printf and scanf have in common.
#pragma once

#include <climits>

#include "os/compiler.h"

namespace sticky::checked {

template <typename Char>
STICKY_INLINE bool is_digit(Char letter) {
  return letter >= '0' && letter <= '9';
}

// Reads digits. A number that libc would refuse comes out above INT_MAX.
template <typename Char>
STICKY_INLINE size_t take_number(const Char*& at) {
  size_t number = 0;
  for (; is_digit(*at); at++) number = number > INT_MAX ? number : (number * 10) + (*at - '0');
  return number;
}

// Reads the `2$` of a numbered argument. 0 if there is none.
template <typename Char>
STICKY_INLINE size_t take_position(const Char*& at) {
  const Char* end = at;
  const size_t position = take_number(end);
  if (*end != '$' || position == 0) return 0;
  at = end + 1;
  return position;
}

struct Modifier {
  uint8_t integer_size = sizeof(int);
  bool is_long = false;    // a string is wide, and scanf's real number a double
  bool is_longer = false;  // a real number is a long double
};

// Reads a length modifier, if there is one.
template <typename Char>
STICKY_INLINE Modifier take_modifier(const Char*& at) {
  switch (*at++) {
    case 'h':
      if (*at != 'h') return {sizeof(short)};
      at++;
      return {sizeof(char)};
    case 'l':
      if (*at != 'l') return {sizeof(long), true};
      at++;
      [[fallthrough]];
    case 'L':
    case 'q':
      return {sizeof(long), false, true};
    case 'j':
    case 't':
    case 'z':
    case 'Z':
      return {sizeof(long)};
    case 'w': {
      const bool is_fast = *at == 'f';
      at += is_fast ? 1 : 0;
      const size_t bits = take_number(at);
      return {static_cast<uint8_t>(is_fast && bits > 8 ? sizeof(int_fast16_t) : bits / 8)};
    }
    default:
      at--;
      return {};
  }
}

}  // namespace sticky::checked
