// Measuring a string without leaving its object.
#pragma once

#include "bounds.h"
#include "libc_calls.h"

namespace sticky::checked {

STICKY_INLINE size_t length_within(const char* text, size_t bound) {
  return bound == kUnbounded ? next_strlen(text) : next_strnlen(text, bound);
}

STICKY_INLINE size_t length_within(const wchar_t* text, size_t bound) {
  return bound > PTRDIFF_MAX / sizeof(wchar_t) ? next_wcslen(text) : next_wcsnlen(text, bound);
}

struct Measured {
  size_t length;   // of the part that may be read
  bool in_bounds;  // else it has been reported
};

// For a string that must end within `allowed` characters.
template <typename Char>
STICKY_INLINE Measured measure_in_object(const Char* text, size_t allowed, const char* call) {
  const size_t length = length_within(text, allowed);
  if (STICKY_LIKELY(length < allowed)) return {length, true};
  report_excess(text, bytes_of<Char>(allowed + 1), Access::read, call);
  return {length, false};
}

// Measures a string of which a call reads at most `bound` characters.
template <auto Room = room, typename Char>
STICKY_INLINE Measured measure(const Char* text, size_t bound, const char* call) {
  const size_t allowed = room_for<Room>(text, bound, Access::read);
  if (bound <= allowed) return {length_within(text, bound), true};
  return measure_in_object(text, allowed, call);
}

// The same where the length is of no use, which spares measuring what is not ours. False if it was
// reported.
template <typename Char>
STICKY_NOINLINE bool check_string(const Char* text, const char* call, size_t bound = kUnbounded) {
  const size_t allowed = room_for(text, bound, Access::read);
  return bound <= allowed || measure_in_object(text, allowed, call).in_bounds;
}

// A locale takes no more bytes for one character.
constexpr size_t kLongestCharacter = 6;

}  // namespace sticky::checked
