// Calls that fill a buffer with a name, a list or a converted text. Under on_error=log they store
// what fits and fail with EFAULT.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <climits>
#include <ctime>
#include <cwchar>

#include "scratch.h"
#include "string_length.h"

namespace sticky::checked {
namespace {

constexpr size_t kDateSize = 26;                       // of asctime
[[maybe_unused]] constexpr size_t kMostEntropy = 256;  // getentropy refuses more

// How to learn what a call has stored.
enum class Stored : uint8_t {
  counted,  // its result is the number of items
  text,     // by looking: it ends in a terminator, or in an error that leaves a part behind
  both,     // the larger of the two
};

struct Filling {
  Stored stored;
  uint8_t item_size;
  int8_t refusal;  // the result of a call that fails
};

// `run(to, bound)` makes a call that stores at most `bound` items.
STICKY_NOINLINE intptr_t fill_items(const char* call, void* to, size_t bound, Filling how,
                                    Callback<intptr_t(void*, size_t)> run) {
  const auto fail = [=](int error) { return errno = error, how.refusal; };
  size_t size = 0;
  if (__builtin_mul_overflow(bound, how.item_size, &size)) size = SIZE_MAX;
  const size_t allowed = room(to, size, Access::write);
  if (is_direct(to, size, allowed)) return run(to, bound);
  if (allowed == 0 && report_if_freed(to, how.item_size, call)) return fail(EFAULT);
  Scratch scratch(to, allowed - (allowed % how.item_size), size);
  if (!scratch) return fail(ENOMEM);
  if (how.stored != Stored::counted) scratch.imitate();
  bound = scratch.size() / how.item_size;
  const intptr_t result = run(scratch.get(), bound);
  const size_t counted = how.stored != Stored::text && result > 0 ? result : 0;
  if (!scratch.deliver(std::max(scratch.changed(), std::min(counted, bound) * how.item_size), call))
    return fail(EFAULT);
  return result == reinterpret_cast<intptr_t>(scratch.get()) ? address_of(to) : result;
}

// The same in the call's own types. A negative bound is passed on as it is.
template <Stored kStored, typename Item, typename Bound, typename Run>
STICKY_INLINE auto fill(const char* call, Item* to, Bound bound, Run run) {
  using Result = decltype(run(to, bound));
  const auto run_in_words = [=](void* place, size_t most) {
    return (intptr_t)run(static_cast<Item*>(place), std::min(bound, static_cast<Bound>(most)));
  };
  constexpr Filling kHow{kStored, sizeof(Item), std::is_pointer_v<Result> ? 0 : -1};
  return (Result)fill_items(call, to, std::max<Bound>(bound, 0), kHow, run_in_words);
}

// For calls that give 0, not -1, when the text does not fit.
size_t zero_if_refused(size_t result) { return result == SIZE_MAX ? 0 : result; }

// Checks as much of a source, of at most `limit` characters, as surely goes into `bound` items.
template <typename Char>
STICKY_NOINLINE bool check_source(const Char* from, size_t limit, const void* to, size_t bound,
                                  const char* call) {
  if (sizeof(Char) > 1) bound /= kLongestCharacter;
  return check_string(from, call, to != nullptr ? std::min(limit, bound) : limit);
}

size_t checked_items(void* items, size_t count, size_t size, const char* call) {
  size_t total = 0;
  if (__builtin_mul_overflow(count, size, &total)) total = SIZE_MAX;
  const size_t allowed = check(items, total, Access::write, call);
  return allowed == total ? count : allowed / size;
}

size_t address_size(int family) { return family == AF_INET ? 4 : family == AF_INET6 ? 16 : 0; }

// The result of inet_pton, as the number of bytes that it has stored.
int address_if(int family, int result) { return result == 1 ? address_size(family) : result; }

// How much of the input counts is known only afterwards.
template <typename Libc>
size_t convert(const char* call, Libc libc, void* converter, char** from, size_t* from_left,
               char** to, size_t* to_left) {
  if (!all_fit(call, from, from_left, to, to_left)) return refuse<size_t>();
  const char* const source = from != nullptr ? *from : nullptr;
  size_t result = 0;
  if (to == nullptr || *to == nullptr) {
    result = libc(converter, from, from_left, to, to_left);
  } else {
    const ssize_t stored =
        fill<Stored::counted>(call, *to, *to_left, [&](char* start, size_t left) {
          char* end = start;
          result = libc(converter, from, from_left, &end, &left);
          return end - start;
        });
    if (stored < 0) return SIZE_MAX;
    *to += stored;
    *to_left -= stored;
  }
  const bool in_bounds = source == nullptr || fits(source, *from - source, Access::read, call);
  return in_bounds ? result : refuse<size_t>();
}

}  // namespace

// The call stores at most `most` items. It is made with `to` and `bound` as the check has chosen.
#define FILLS(stored, most, ...)       \
  fill<Stored::stored>(call, to, most, \
                       [=](auto* to, [[maybe_unused]] auto bound) { return __VA_ARGS__; })
// The same for a call whose other arguments must pass a check, or that reads the string `from`.
#define FILLS_IF(passed, result, ...) ((passed) ? FILLS(__VA_ARGS__) : refuse<result>())
#define FILLS_FROM(...) FILLS_IF(check_string(from, call), __VA_ARGS__)
#define FILLS_WITH_TIME(...) \
  zero_if_refused(           \
      FILLS_IF(check_string(from, call) && all_fit(call, time), size_t, text, bound, __VA_ARGS__))
#define CONVERTS(source, limit, ...) \
  FILLS_IF(check_source(source, limit, to, bound, call), size_t, both, bound, __VA_ARGS__)
#define CONVERTS_ON(...) \
  (all_fit(call, from, state) ? CONVERTS(*from, __VA_ARGS__) : refuse<size_t>())

// NOLINTBEGIN(bugprone-macro-parentheses): these take types
#define GIVES_NAME(name) \
  STICKY_FORTIFIED(int, name, (char* to, size_t bound), bound, FILLS(text, bound, libc(to, bound)))
#define GIVES_TERMINAL(name)                                             \
  STICKY_FORTIFIED(int, name, (int file, char* to, size_t bound), bound, \
                   FILLS(text, bound, libc(file, to, bound)))
#define GIVES_ATTRIBUTES(prefix, File)                                                             \
  STICKY_CHECKED(ssize_t, prefix##getxattr, (File file, const char* from, char* to, size_t bound), \
                 FILLS_FROM(ssize_t, counted, bound, libc(file, from, to, bound)))                 \
  STICKY_CHECKED(ssize_t, prefix##listxattr, (File file, char* to, size_t bound),                  \
                 FILLS(counted, bound, libc(file, to, bound)))
#define FORMATS_TIME(name, Char)                                                            \
  STICKY_CHECKED(size_t, name, (Char * to, size_t bound, const Char* from, const tm* time), \
                 FILLS_WITH_TIME(libc(to, bound, from, time)))
#define TRANSFORMS(name, Char)                                              \
  STICKY_CHECKED(size_t, name, (Char * to, const Char* from, size_t bound), \
                 FILLS_FROM(size_t, text, bound, libc(to, from, bound)))
#define CONVERSIONS(To, From, whole, restartable, limited)                                     \
  STICKY_FORTIFIED(size_t, whole, (To * to, const From* from, size_t bound), bound,            \
                   CONVERTS(from, kUnbounded, libc(to, from, bound)))                          \
  STICKY_FORTIFIED(size_t, restartable,                                                        \
                   (To * to, const From** from, size_t bound, mbstate_t* state), bound,        \
                   CONVERTS_ON(kUnbounded, libc(to, from, bound, state)))                      \
  STICKY_FORTIFIED(size_t, limited,                                                            \
                   (To * to, const From** from, size_t limit, size_t bound, mbstate_t* state), \
                   bound, CONVERTS_ON(limit, libc(to, from, limit, bound, state)))
// NOLINTEND(bugprone-macro-parentheses)

STICKY_FORTIFIED(char*, getcwd, (char* to, size_t bound), bound,
                 FILLS(text, bound, libc(to, bound)))
STICKY_FORTIFIED(ssize_t, readlink, (const char* from, char* to, size_t bound), bound,
                 FILLS_FROM(ssize_t, counted, bound, libc(from, to, bound)))
STICKY_FORTIFIED(ssize_t, readlinkat, (int folder, const char* from, char* to, size_t bound), bound,
                 FILLS_FROM(ssize_t, counted, bound, libc(folder, from, to, bound)))
STICKY_FORTIFIED(char*, realpath, (const char* from, char* to), PATH_MAX,
                 FILLS_FROM(char*, text, PATH_MAX, libc(from, to)))
GIVES_NAME(gethostname)
GIVES_NAME(getdomainname)
GIVES_NAME(getlogin_r)
GIVES_TERMINAL(ttyname_r)
GIVES_TERMINAL(ptsname_r)
GIVES_ATTRIBUTES(, const char*)
GIVES_ATTRIBUTES(l, const char*)
GIVES_ATTRIBUTES(f, int)
STICKY_FORTIFIED(int, inet_pton, (int family, const char* from, char* to), address_size(family),
                 std::min(FILLS_FROM(int, counted, address_size(family),
                                     address_if(family, libc(family, from, to))),
                          1))
STICKY_FORTIFIED(const char*, inet_ntop, (int family, const char* from, char* to, socklen_t bound),
                 bound,
                 FILLS_IF(fits(from, address_size(family), Access::read, call), char*, text, bound,
                          libc(family, from, to, bound)))
STICKY_FORTIFIED(int, getgroups, (int bound, gid_t* to), std::max(bound, 0) * sizeof(gid_t),
                 FILLS(counted, bound, libc(bound, to)))
STICKY_CHECKED(ssize_t, getrandom, (char* to, size_t bound, unsigned flags),
               FILLS(counted, bound, libc(to, bound, flags)))

STICKY_CHECKED(int, epoll_wait, (int set, epoll_event* to, int bound, int timeout),
               FILLS(counted, bound, libc(set, to, bound, timeout)))
STICKY_CHECKED(int, epoll_pwait, (int set, epoll_event* to, int bound, int timeout, void* mask),
               FILLS(counted, bound, libc(set, to, bound, timeout, mask)))
STICKY_FORTIFIED(int, poll, (pollfd * files, nfds_t count, int timeout), bytes_of<pollfd>(count),
                 libc(files, check_count(files, count, Access::write, call), timeout))
STICKY_FORTIFIED(int, ppoll, (pollfd * files, nfds_t count, const timespec* timeout, void* mask),
                 bytes_of<pollfd>(count),
                 all_fit(call, timeout)
                     ? libc(files, check_count(files, count, Access::write, call), timeout, mask)
                     : refuse<int>())
STICKY_CHECKED(void, qsort, (void* items, size_t count, size_t size, void* compare),
               libc(items, checked_items(items, count, size, call), size, compare))

FORMATS_TIME(strftime, char)
FORMATS_TIME(wcsftime, wchar_t)
STICKY_CHECKED(char*, asctime_r, (const tm* time, char* to),
               FILLS_IF(all_fit(call, time), char*, text, kDateSize, libc(time, to)))
STICKY_CHECKED(char*, ctime_r, (const time_t* time, char* to),
               FILLS_IF(all_fit(call, time), char*, text, kDateSize, libc(time, to)))

TRANSFORMS(strxfrm, char)
TRANSFORMS(wcsxfrm, wchar_t)
CONVERSIONS(wchar_t, char, mbstowcs, mbsrtowcs, mbsnrtowcs)
CONVERSIONS(char, wchar_t, wcstombs, wcsrtombs, wcsnrtombs)
STICKY_CHECKED(size_t, iconv,
               (void* converter, char** from, size_t* from_left, char** to, size_t* to_left),
               convert(call, libc, converter, from, from_left, to, to_left))
STICKY_CHECKED(size_t, wcrtomb, (char* to, wchar_t letter, mbstate_t* state),
               FILLS_IF(all_fit(call, state), size_t, counted, MB_LEN_MAX, libc(to, letter, state)))
STICKY_CHECKED(int, wctomb, (char* to, wchar_t letter),
               FILLS(counted, MB_LEN_MAX, libc(to, letter)))

#ifdef STICKY_LIBC_GLIBC
STICKY_FORTIFIED(size_t, confstr, (int name, char* to, size_t bound), bound,
                 zero_if_refused(FILLS(text, bound, libc(name, to, bound))))
STICKY_CHECKED(char*, getwd, (char* to), FILLS(text, PATH_MAX, libc(to)))
STICKY_CHECKED(
    int, getentropy, (char* to, size_t size),
    size > kMostEntropy
        ? libc(to, size)
        : std::min(FILLS(counted, size, libc(to, size) == 0 ? static_cast<int>(size) : -1), 0))
STICKY_CHECKED(char*, strerror_r, (int error, char* to, size_t bound),
               FILLS(text, bound, libc(error, to, bound)))
STICKY_CHECKED(int, __xpg_strerror_r, (int error, char* to, size_t bound),
               FILLS(text, bound, libc(error, to, bound)))
STICKY_CHECKED(size_t, strftime_l,
               (char* to, size_t bound, const char* from, const tm* time, void* locale),
               FILLS_WITH_TIME(libc(to, bound, from, time, locale)))
STICKY_CHECKED(void, qsort_r,
               (void* items, size_t count, size_t size, void* compare, void* context),
               libc(items, checked_items(items, count, size, call), size, compare, context))

// glibc's own twins know what these need, so the capacity stays with them.
STICKY_CHECKED_AS("getwd", char*, __getwd_chk, (char* to, size_t capacity),
                  FILLS(text, capacity, libc(to, bound)))
STICKY_CHECKED_AS("wcrtomb", size_t, __wcrtomb_chk,
                  (char* to, wchar_t letter, mbstate_t* state, size_t capacity),
                  FILLS_IF(all_fit(call, state), size_t, counted, MB_LEN_MAX,
                           libc(to, letter, state, capacity)))
STICKY_CHECKED_AS("wctomb", int, __wctomb_chk, (char* to, wchar_t letter, size_t capacity),
                  FILLS(counted, MB_LEN_MAX, libc(to, letter, capacity)))
#endif

}  // namespace sticky::checked
