// Calls that only read: strlen, strcmp, memchr and their kin. Programs make so many of them that
// they are checked only when asked for, and otherwise go straight on to libc.
//
// A search in a string is checked once it has ended, since only then is it known how far it went.
// Its result is not handed back before that, except under on_error=log.
#include <string_view>

#include "string_length.h"

namespace sticky::checked {
namespace {

// Before our constructor, the flag does not yet tell of `hardening`.
STICKY_INLINE bool readers_are_checked() {
  return config::has_libc_detour(config::Detour::readers) || config::options.strict();
}

template <typename Char>
STICKY_INLINE void reads(const Char* text, size_t count, const char* call) {
  check_count(text, count, Access::read, call);
}

// A search that stops after `length` characters from `found`, or else at the terminator.
template <typename Char>
STICKY_INLINE void searched(const Char* text, const Char* found, const char* call,
                            size_t length = 1) {
  if (found != nullptr) {
    reads(text, found - text + length, call);
  } else {
    check_string(text, call);
  }
}

template <typename Char>
STICKY_NOINLINE void searched_for(const Char* text, const Char* found, const Char* wanted,
                                  const char* call) {
  searched(text, found, call, measure(wanted, kUnbounded, call).length);
}

template <typename Item, typename Libc>
STICKY_NOINLINE const Item* find_item(const Item* items, int item, size_t count, Libc libc,
                                      const char* call) {
  const size_t allowed = std::min(count, room_for<inline_room>(items, count, Access::read));
  const Item* const found = libc(items, item, allowed);
  if (STICKY_UNLIKELY(found == nullptr && allowed < count))
    report_excess(items, bytes_of<Item>(allowed + 1), Access::read, call);
  return found;
}

// `within` is the comparison that takes a bound. It decides, unless the texts are equal for as long
// as both may be read.
template <typename Char, typename Within>
STICKY_NOINLINE int compare(const Char* first, const Char* second, size_t bound, Within within,
                            const char* call) {
  const size_t first_room = room_for<inline_room>(first, bound, Access::read);
  const size_t allowed =
      std::min({first_room, room_for<inline_room>(second, bound, Access::read), bound});
  const int result = within(first, second, allowed);
  if (result != 0 || allowed == bound || length_within(first, allowed) < allowed) return result;
  const bool first_ends = first_room == allowed;
  report_excess(first_ends ? first : second, bytes_of<Char>(allowed + 1), Access::read, call);
  return first_ends ? -1 : 1;
}

// As the standard has it, both blocks count in full.
template <typename Item, typename Libc>
STICKY_NOINLINE int compare_blocks(const Item* first, const Item* second, size_t count, Libc libc,
                                   const char* call) {
  if (sizeof(Item) == 1 && is_plain(count, first, second)) return libc(first, second, count);
  const size_t allowed = std::min(check_count(first, count, Access::read, call),
                                  check_count(second, count, Access::read, call));
  const int result = libc(first, second, allowed);
  return result != 0 ? result : int{allowed != count};
}

// Reads a number, and checks up to the character that ended it.
template <typename Number, typename... Base>
STICKY_NOINLINE Number number(const char* call, Number (*libc)(const char*, char**, Base...),
                              const char* text, char** end, Base... base) {
  char* last = nullptr;
  const Number result = libc(text, &last, base...);
  if (last == nullptr) return result;  // the base is bad
  reads(text, last - text + 1, call);
  if (end != nullptr && all_fit(call, end)) *end = last;
  return result;
}

// The checks themselves use these.
consteval Completion completion_of(std::string_view name) {
  for (const char* const basic :
       {"memchr", "memcmp", "strchr", "strcmp", "strncmp", "strlen", "strnlen"}) {
    if (name == basic) return Completion::libc;
  }
  return Completion::next;
}

}  // namespace

// The statements at the end are the function's body while readers are checked.
#define READER_WITH(libc_function, next, completion, result, name, parameters, arguments, ...) \
  STICKY_GATE(#name, name, STICKY_SHORTCUT(#libc_function), next, completion, true)            \
  STICKY_FUNCTION(result, name, parameters) {                                                  \
    const auto& libc = libc_function;                                                          \
    const char* const call = #name;                                                            \
    if (!readers_are_checked()) return libc arguments;                                         \
    __VA_ARGS__;                                                                               \
  }
#define CUSTOM(result, name, parameters, ...)                                             \
  STICKY_NEXT(result, name, parameters)                                                   \
  READER_WITH(next_##name, "next_" #name, completion_of(#name), result, name, parameters, \
              __VA_ARGS__)
// The checks come after the call, and see what it has `found`.
#define SEARCH(result, name, parameters, arguments, ...)                                \
  CUSTOM(result, name, parameters, arguments, auto found = libc arguments; __VA_ARGS__; \
         return found)
// The checks come first.
#define READER(result, name, parameters, arguments, ...) \
  CUSTOM(result, name, parameters, arguments, __VA_ARGS__; return libc arguments)

// NOLINTBEGIN(bugprone-macro-parentheses): these take types
#define LENGTHS(Char, whole, bounded)                                                              \
  CUSTOM(size_t, whole, (const Char* text), (text), return measure(text, kUnbounded, call).length) \
  CUSTOM(size_t, bounded, (const Char* text, size_t bound), (text, bound),                         \
         return measure(text, bound, call).length)
#define COMPARISONS(Char, whole, bounded)                                           \
  CUSTOM(int, bounded, (const Char* a, const Char* b, size_t bound), (a, b, bound), \
         return compare(a, b, bound, libc, call))                                   \
  CUSTOM(int, whole, (const Char* a, const Char* b), (a, b),                        \
         return compare(a, b, kUnbounded, next_##bounded, call))
#define BLOCK_COMPARISON(name, Item)                                             \
  CUSTOM(int, name, (const Item* a, const Item* b, size_t count), (a, b, count), \
         return compare_blocks(a, b, count, libc, call))
// Not every libc has these.
#define LIKE_MEMCMP(name)                                                  \
  READER_WITH(next_memcmp, "1b", Completion::other_name, int, name,        \
              (const char* a, const char* b, size_t count), (a, b, count), \
              return compare_blocks(a, b, count, libc, call))
#define FINDS_FIRST(name, Char)                                             \
  SEARCH(const Char*, name, (const Char* text, int letter), (text, letter), \
         searched(text, found, call))
#define FINDS_LAST(name, Char)                                              \
  READER(const Char*, name, (const Char* text, int letter), (text, letter), \
         check_string(text, call))
#define FINDS_ITEM(name, Item)                                                                 \
  CUSTOM(const Item*, name, (const Item* items, int item, size_t count), (items, item, count), \
         return find_item(items, item, count, libc, call))
#define FINDS_TEXT(name, Char)                                                      \
  SEARCH(const Char*, name, (const Char* text, const Char* wanted), (text, wanted), \
         searched_for(text, found, wanted, call))
#define SPANS(name)                                                                               \
  SEARCH(size_t, name, (const char* text, const char* set), (text, set), check_string(set, call), \
         reads(text, *set != 0 ? found + 1 : found, call))
#define PARSES(result, name)                                                        \
  CUSTOM(result, name, (const char* text, char** end, int base), (text, end, base), \
         return number(call, libc, text, end, base))
#define PARSES_PLAINLY(result, name) \
  READER(result, name, (const char* text), (text), number(call, next_strtol, text, nullptr, 10))
// NOLINTEND(bugprone-macro-parentheses)

LENGTHS(char, strlen, strnlen)
LENGTHS(wchar_t, wcslen, wcsnlen)

COMPARISONS(char, strcmp, strncmp)
COMPARISONS(char, strcasecmp, strncasecmp)
COMPARISONS(wchar_t, wcscmp, wcsncmp)
BLOCK_COMPARISON(memcmp, char)
LIKE_MEMCMP(bcmp)
BLOCK_COMPARISON(wmemcmp, wchar_t)
READER(int, strcoll, (const char* a, const char* b), (a, b), check_string(a, call),
       check_string(b, call))

FINDS_FIRST(strchr, char)
FINDS_FIRST(strchrnul, char)
FINDS_FIRST(wcschr, wchar_t)
FINDS_LAST(strrchr, char)
FINDS_LAST(wcsrchr, wchar_t)
FINDS_ITEM(memchr, char)
FINDS_ITEM(wmemchr, wchar_t)
SEARCH(const char*, memrchr, (const char* bytes, int byte, size_t size), (bytes, byte, size),
       const char* const first = found != nullptr ? found : bytes;
       reads(first, bytes + size - first, call))
FINDS_TEXT(strstr, char)
FINDS_TEXT(strcasestr, char)
FINDS_TEXT(wcsstr, wchar_t)
SEARCH(const char*, memmem, (const char* bytes, size_t size, const char* wanted, size_t length),
       (bytes, size, wanted, length), reads(wanted, length, call),
       reads(bytes, found != nullptr ? found - bytes + length : size, call))
SPANS(strspn)
SPANS(strcspn)
SEARCH(const char*, strpbrk, (const char* text, const char* set), (text, set),
       check_string(set, call), searched(text, found, call))

// libc's function is reached by a tail call, so that the stack of the allocation is as without us.
READER(char*, strdup, (const char* text), (text), check_string(text, call))
READER(char*, strndup, (const char* text, size_t bound), (text, bound),
       check_string(text, call, bound))
READER(wchar_t*, wcsdup, (const wchar_t* text), (text), check_string(text, call))

PARSES(long, strtol)
PARSES(long, strtoll)
PARSES(unsigned long, strtoul)
PARSES(unsigned long, strtoull)
PARSES_PLAINLY(int, atoi)
PARSES_PLAINLY(long, atol)
CUSTOM(double, strtod, (const char* text, char** end), (text, end),
       return number(call, libc, text, end))

#ifdef STICKY_LIBC_GLIBC
LIKE_MEMCMP(__memcmpeq)
CUSTOM(const char*, rawmemchr, (const char* bytes, int byte), (bytes, byte),
       return find_item(bytes, byte, kUnbounded, next_memchr, call))
PARSES(long, __isoc23_strtol)
PARSES(long, __isoc23_strtoll)
PARSES(unsigned long, __isoc23_strtoul)
PARSES(unsigned long, __isoc23_strtoull)
#endif

}  // namespace sticky::checked
