// The printf family. A call with a destination has libc format with the object's size as its bound,
// and the result tells whether more was wanted. Under on_error=log the text is cut to fit, and a
// bad argument gives an empty one.
#include <cstdio>
#include <cwchar>

#include "format_arguments.h"
#include "scratch.h"

namespace sticky::checked {
namespace {

template <typename Char>
constexpr Char kEmpty[1] = {};

// The format to go on with.
template <typename Char>
STICKY_NOINLINE const Char* checked(const Char* format, va_list arguments, const char* call) {
  return check_format_arguments(format, arguments, call) == Arguments::reported ? kEmpty<Char>
                                                                                : format;
}

// Where asprintf is to leave its text. One that has no place is lost.
char** result_place(char** place, const char* call) {
  static constinit char* lost = nullptr;
  return all_fit(call, place) ? place : &lost;
}

// Makes the call, with a destination and its bound.
template <typename Char>
using Print = Callback<int(Char*, size_t, const Char*, va_list)>;

// For a caller's bound that is more than `allowed`.
int print_within(const char* call, Print<char> print, char* to, size_t allowed, size_t bound,
                 const char* format, va_list arguments) {
  const int length = print(to, std::min<size_t>(allowed, INT32_MAX), format, arguments);
  const size_t needed = static_cast<size_t>(length) + 1;
  if (STICKY_LIKELY(needed <= allowed)) return length;  // an error needs none
  report_excess(to, std::min(needed, bound), Access::write, call);
  return allowed > 0 ? static_cast<int>(allowed - 1) : 0;
}

// swprintf gives -1 for a text that does not fit as for any other failure, and errno does not tell
// them apart. A second run, with a little more room, shows whether it would have been used.
int print_within(const char* call, Print<wchar_t> print, wchar_t* to, size_t allowed, size_t bound,
                 const wchar_t* format, va_list arguments) {
  const int old_errno = errno;
  va_list copy;
  va_copy(copy, arguments);
  const int length = print(to, allowed, format, copy);
  va_end(copy);
  if (length >= 0) return length;
  bound = std::min(bound, allowed + 2);  // some libcs keep the last place for the terminator
  Scratch scratch(bytes_of<wchar_t>(bound));
  if (!scratch) return length;
  scratch.mark_used(scratch.size());
  auto* const text = scratch.get<wchar_t>();
  text[allowed] = static_cast<wchar_t>(WEOF);
  errno = old_errno;  // for %m
  print(text, bound, format, arguments);
  if (text[allowed] == static_cast<wchar_t>(WEOF)) return length;
  report_excess(to, bytes_of<wchar_t>(allowed + 1), Access::write, call);
  if (allowed > 0) to[allowed - 1] = 0;
  return length;
}

template <typename Char>
STICKY_NOINLINE int print_bounded(const char* call, Print<Char> print, Char* to, size_t bound,
                                  const Char* format, va_list arguments) {
  format = checked(format, arguments, call);
  const size_t allowed = room_for(to, bound, Access::write);
  if (STICKY_LIKELY(bound <= allowed)) return print(to, bound, format, arguments);
  return print_within(call, print, to, allowed, bound, format, arguments);
}

// Programs append with sprintf(text, "%s...", text), which glibc allows. Its snprintf clears the
// first byte beforehand, so such a text is made in scratch memory.
int print_unbounded(const char* call, int (*libc)(char*, const char*, va_list), Print<char> print,
                    char* to, const char* format, va_list arguments) {
  const Arguments verdict = check_format_arguments(format, arguments, call, to);
  if (verdict == Arguments::reported) format = "";
  const size_t allowed = room(to, SIZE_MAX, Access::write);
  if (allowed == kUnbounded) return libc(to, format, arguments);
  if (STICKY_UNLIKELY(verdict == Arguments::may_read_target) && allowed > 0) {
    if (Scratch scratch(allowed); scratch) {
      char* const text = scratch.get<char>();
      const int length = print(text, std::min<size_t>(allowed, INT32_MAX), format, arguments);
      const size_t needed = (length >= 0 ? length : __builtin_strlen(text)) + 1;
      if (needed > allowed) report_excess(to, needed, Access::write, call);
      scratch.mark_used(std::min(needed, allowed));
      next_memmove(to, text, std::min(needed, allowed));
      return needed > allowed ? static_cast<int>(allowed - 1) : length;
    }
  }
  return print_within(call, print, to, allowed, SIZE_MAX, format, arguments);
}

#ifdef STICKY_LIBC_GLIBC

// glibc's twins also refuse %n in a writable format, above level 0.
template <typename Libc>
auto at_level(Libc libc, int level) {
  return [=](auto* to, size_t bound, auto* format, va_list arguments) {
    return libc(to, bound, level, bound, format, arguments);
  };
}

// This one clears the first byte in glibc too.
int print_fortified(const char* call, int (*libc)(char*, int, size_t, const char*, va_list),
                    Print<char> bounded, char* to, int level, size_t capacity, const char* format,
                    va_list arguments) {
  format = checked(format, arguments, call);
  const size_t allowed = room(to, capacity, Access::write);
  if (allowed == kUnbounded || allowed > capacity) {
    return libc(to, level, capacity, format, arguments);
  }
  int length = 0;
  const auto print = [&](char* start, size_t bound, const char* text, va_list list) {
    return length = bounded(start, bound, text, list);
  };
  const int result = print_within(call, print, to, allowed, SIZE_MAX, format, arguments);
  fortify(static_cast<size_t>(length) + 1, capacity);
  return result;
}

#endif

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): these take types
// A call that makes its own room. The lists hold what comes before the format.
#define PRINTS(result, name, list_name, Char, parameters, leading)                        \
  STICKY_FORMATTED(result, name, list_name, #name, Char, parameters,                      \
                   libc(STICKY_LIST leading checked(format, arguments, call), arguments)) \
  STICKY_ON_GLIBC(STICKY_FORMATTED(                                                       \
      result, __##name##_chk, __##list_name##_chk, #name, Char,                           \
      (STICKY_LIST parameters int level, ),                                               \
      libc(STICKY_LIST leading level, checked(format, arguments, call), arguments)))
#define PRINTS_BOUNDED(name, Char)                                                       \
  STICKY_FORMATTED(int, name, v##name, #name, Char, (Char * to, size_t bound, ),         \
                   print_bounded<Char>(call, libc, to, bound, format, arguments))        \
  STICKY_ON_GLIBC(STICKY_FORMATTED(                                                      \
      int, __##name##_chk, __v##name##_chk, #name, Char,                                 \
      (Char * to, size_t bound, int level, size_t capacity, ), fortify(bound, capacity), \
      print_bounded<Char>(call, at_level(libc, level), to, bound, format, arguments)))
// NOLINTEND(bugprone-macro-parentheses)

PRINTS(int, printf, vprintf, char, (), ())
PRINTS(int, fprintf, vfprintf, char, (FILE * stream, ), (stream, ))
PRINTS(int, dprintf, vdprintf, char, (int file, ), (file, ))
PRINTS(int, asprintf, vasprintf, char, (char** text, ), (result_place(text, call), ))
PRINTS(int, wprintf, vwprintf, wchar_t, (), ())
PRINTS(int, fwprintf, vfwprintf, wchar_t, (FILE * stream, ), (stream, ))
PRINTS_BOUNDED(snprintf, char)
PRINTS_BOUNDED(swprintf, wchar_t)
STICKY_FORMATTED(int, sprintf, vsprintf, "sprintf", char, (char* to, ),
                 print_unbounded(call, libc, next_vsnprintf, to, format, arguments))

#ifdef STICKY_LIBC_GLIBC

PRINTS(void, syslog, vsyslog, char, (int priority, ), (priority, ))
PRINTS(int, obstack_printf, obstack_vprintf, char, (void* obstack, ), (obstack, ))
STICKY_FORMATTED(int, __sprintf_chk, __vsprintf_chk, "sprintf", char,
                 (char* to, int level, size_t capacity, ),
                 print_fortified(call, libc, at_level(next___vsnprintf_chk, level), to, level,
                                 capacity, format, arguments))

STICKY_CHECKED(int, register_printf_specifier, (int letter, void* print, void* describe),
               note_registered_letter(letter), libc(letter, print, describe))
STICKY_CHECKED(int, register_printf_function, (int letter, void* print, void* describe),
               note_registered_letter(letter), libc(letter, print, describe))
STICKY_CHECKED(int, register_printf_modifier, (const wchar_t* modifier),
               note_registered_letter(*modifier), libc(modifier))

#endif

}  // namespace sticky::checked
