// The strcpy and strcat families, narrow and wide. A check needs the length anyway, so each call is
// libc's strnlen and then its memmove. Under on_error=log the result is cut to fit and terminated.
#include "bounds.h"
#include "libc_calls.h"
#include "string_length.h"

namespace sticky::checked {
namespace {

// Writes `length` characters and a terminator, and returns where that is.
template <typename Char>
Char* put(Char* to, const Char* from, size_t length, size_t capacity, const char* call) {
  const size_t allowed = check_count(to, length + 1, Access::write, call);
  fortify(length + 1, capacity);
  if (STICKY_UNLIKELY(allowed == 0)) return to;
  next_memmove(to, from, (allowed - 1) * sizeof(Char));
  to[allowed - 1] = 0;
  return to + allowed - 1;
}

template <typename Char>
STICKY_NOINLINE Char* copy(Char* to, const Char* from, size_t capacity, const char* call) {
  const auto [length, in_bounds] = measure<inline_room>(from, kUnbounded, call);
  const size_t size = (length + 1) * sizeof(Char);
  if (STICKY_LIKELY(in_bounds && length < capacity) && is_plain(size, to))
    return static_cast<Char*>(next_memmove(to, from, size)) + length;
  return put(to, from, length, capacity, call);
}

// Always writes `count` characters. Returns the end of the text.
template <typename Char>
STICKY_NOINLINE Char* copy_padded(Char* to, const Char* from, size_t count, size_t capacity,
                                  const char* call) {
  const size_t allowed = check_count(to, count, Access::write, call);
  fortify(count, capacity);
  size_t length = measure(from, allowed, call).length;
  if (STICKY_UNLIKELY(allowed < count) && length == allowed && length > 0) length--;
  next_memmove(to, from, length * sizeof(Char));
  if (length < allowed) next_memset(to + length, 0, bytes_of<Char>(allowed - length));
  return to + length;
}

template <typename Char>
STICKY_NOINLINE Char* append(Char* to, const Char* from, size_t bound, size_t capacity,
                             const char* call) {
  const Measured old = measure(to, capacity, call);
  fortify(old.length + 1, capacity);
  if (STICKY_LIKELY(old.in_bounds)) {
    put(to + old.length, from, measure(from, bound, call).length, capacity - old.length, call);
  }
  return to;
}

// strlcpy: stores what `bound` has room for, and returns the length of the source.
template <typename Char>
STICKY_NOINLINE size_t copy_cut(Char* to, const Char* from, size_t bound, size_t capacity,
                                const char* call) {
  fortify(bound, capacity);
  const size_t length = measure(from, kUnbounded, call).length;
  if (bound > 0) put(to, from, std::min(length, bound - 1), kNoCapacity, call);
  return length;
}

template <typename Char>
STICKY_NOINLINE size_t append_cut(Char* to, const Char* from, size_t bound, size_t capacity,
                                  const char* call) {
  fortify(bound, capacity);
  const Measured old = measure(to, bound, call);
  const size_t left = old.in_bounds ? bound - old.length : 0;
  return old.length + copy_cut(to + old.length, from, left, kNoCapacity, call);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): Char is a type
#define COPIES(result, name, Char, ...) \
  STICKY_TWINS(result, name, (Char * to, const Char* from), __VA_ARGS__)
#define COPIES_SOME(result, name, Char, ...) \
  STICKY_TWINS(result, name, (Char * to, const Char* from, size_t bound), __VA_ARGS__)
#define FAMILY(Char, cpy, pcpy, ncpy, pncpy, lcpy, cat, ncat, lcat)                \
  COPIES(Char*, cpy, Char, copy(to, from, capacity, call), to)                     \
  COPIES(Char*, pcpy, Char, copy(to, from, capacity, call))                        \
  COPIES(Char*, cat, Char, append(to, from, kUnbounded, capacity, call))           \
  COPIES_SOME(Char*, ncpy, Char, copy_padded(to, from, bound, capacity, call), to) \
  COPIES_SOME(Char*, pncpy, Char, copy_padded(to, from, bound, capacity, call))    \
  COPIES_SOME(Char*, ncat, Char, append(to, from, bound, capacity, call))          \
  COPIES_SOME(size_t, lcpy, Char, copy_cut(to, from, bound, capacity, call))       \
  COPIES_SOME(size_t, lcat, Char, append_cut(to, from, bound, capacity, call))
// NOLINTEND(bugprone-macro-parentheses)

FAMILY(char, strcpy, stpcpy, strncpy, stpncpy, strlcpy, strcat, strncat, strlcat)
FAMILY(wchar_t, wcscpy, wcpcpy, wcsncpy, wcpncpy, wcslcpy, wcscat, wcsncat, wcslcat)

}  // namespace sticky::checked
