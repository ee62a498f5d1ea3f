// The functions that do the work once a call has been checked.
#pragma once

#include <algorithm>
#include <array>
#include <cstdarg>
#include <string_view>

#include "define.h"
#include "os/sealed.h"

namespace sticky::checked {

// clang-format off
// The library itself needs the first kBasicCalls, at any time, so they come from libc itself.
// Another preload may wrap the others in turn.
constexpr size_t kBasicCalls = 12;
inline constexpr auto kLibcNames = std::to_array<const char*>({
    "memcpy", "memmove", "mempcpy", "memset", "wmemset", "memchr", "memcmp", "strchr", "strcmp",
    "strncmp", "strlen", "strnlen",
    // readers.cpp
    "wcslen", "wcsnlen", "wcschr", "strchrnul", "strrchr", "wcsrchr", "wmemchr", "memrchr",
    "strstr", "strcasestr", "wcsstr", "memmem", "strspn", "strcspn", "strpbrk", "strcasecmp",
    "strncasecmp", "wcscmp", "wcsncmp", "wmemcmp", "strcoll", "strdup", "strndup", "wcsdup",
    "atoi", "atol", "strtol", "strtoul", "strtoll", "strtoull", "strtod",
    // descriptors.cpp, streams.cpp and output.cpp
    "read", "pread", "readv", "preadv", "recv", "recvfrom", "recvmsg", "recvmmsg", "accept",
    "accept4", "getsockname", "getpeername", "getsockopt", "fread", "fread_unlocked", "fgets",
    "fgets_unlocked", "fgetws", "getline", "getdelim", "write", "pwrite", "writev", "pwritev",
    "send", "sendto", "sendmsg", "sendmmsg", "fwrite", "fwrite_unlocked", "fputs", "fputs_unlocked",
    "fputws", "puts",
    // buffers.cpp
    "getcwd", "readlink", "readlinkat", "realpath", "gethostname", "getdomainname", "getlogin_r",
    "ttyname_r", "ptsname_r", "getgroups", "getrandom", "inet_ntop", "poll", "ppoll", "epoll_wait",
    "epoll_pwait", "qsort", "strftime", "wcsftime", "asctime_r", "ctime_r", "strxfrm", "wcsxfrm",
    "iconv", "mbstowcs", "wcstombs", "mbsrtowcs", "wcsrtombs", "mbsnrtowcs", "wcsnrtombs",
    "wcrtomb", "wctomb", "inet_pton", "getxattr", "lgetxattr", "fgetxattr", "listxattr",
    "llistxattr", "flistxattr",
    // formatting.cpp and scanning.cpp
    "vsprintf", "vsnprintf", "vswprintf", "vprintf", "vfprintf", "vdprintf", "vasprintf",
    "vwprintf", "vfwprintf", "vscanf", "vfscanf", "vsscanf", "vwscanf", "vfwscanf", "vswscanf",
#ifdef STICKY_LIBC_GLIBC
    "_pthread_cleanup_push", "_pthread_cleanup_pop", "rawmemchr", "__isoc23_strtol",
    "__isoc23_strtoul", "__isoc23_strtoll", "__isoc23_strtoull", "pread64", "preadv64", "preadv2",
    "preadv64v2", "pwrite64", "pwritev64", "pwritev2", "pwritev64v2", "fgetws_unlocked",
    "fputws_unlocked", "__getdelim", "confstr", "__wcrtomb_chk", "__wctomb_chk",
    "gets", "getwd", "getentropy", "strerror_r", "__xpg_strerror_r", "strftime_l",
    "qsort_r", "vsyslog", "obstack_vprintf",
    "register_printf_specifier", "register_printf_function", "register_printf_modifier",
    "__vsprintf_chk", "__vsnprintf_chk", "__vswprintf_chk", "__vprintf_chk", "__vfprintf_chk",
    "__vdprintf_chk", "__vasprintf_chk", "__vwprintf_chk", "__vfwprintf_chk", "__vsyslog_chk",
    "__obstack_vprintf_chk", "__isoc99_vscanf", "__isoc99_vfscanf", "__isoc99_vsscanf",
    "__isoc99_vwscanf", "__isoc99_vfwscanf", "__isoc99_vswscanf", "__isoc23_vscanf",
    "__isoc23_vfscanf", "__isoc23_vsscanf", "__isoc23_vwscanf", "__isoc23_vfwscanf",
    "__isoc23_vswscanf",
#endif
});
// clang-format on

struct LibcTable {
  std::array<void*, kLibcNames.size()> functions;
};
extern STICKY_HIDDEN os::Sealed<LibcTable> libc_table;

// For calls that come before our constructor. Null if libc has no such function.
STICKY_COLD void* find_early(size_t index);

// One of kLibcNames. Any other name does not compile.
struct LibcName {
  consteval LibcName(const char* name) {  // NOLINT(google-explicit-constructor)
    while (std::string_view(kLibcNames.at(index)) != name) index++;
  }
  size_t index = 0;
};

template <typename Signature>
class LibcCall {
 public:
  explicit constexpr LibcCall(LibcName name) : index_(name.index) {}

  // Only once libc_is_known().
  [[nodiscard]] STICKY_INLINE Signature* known() const {
    return reinterpret_cast<Signature*>(libc_table.functions[index_]);
  }
  [[nodiscard]] STICKY_INLINE Signature* get() const {
    void* const function = load_relaxed(libc_table.functions[index_]);
    return reinterpret_cast<Signature*>(STICKY_LIKELY(function) ? function : find_early(index_));
  }
  template <typename... Arguments>
  STICKY_INLINE auto operator()(Arguments... arguments) const {
    return get()(arguments...);
  }

 private:
  size_t index_;
};

using CopyCall = LibcCall<void*(void*, const void*, size_t)>;
constexpr CopyCall kMemmove("memmove");
constexpr LibcCall<void*(void*, int, size_t)> kMemset("memset");

// The capacity that a caller built without _FORTIFY_SOURCE states.
constexpr size_t kNoCapacity = SIZE_MAX;

#ifdef STICKY_LIBC_GLIBC
extern "C" [[noreturn]] void __chk_fail();
#endif

// What a __*_chk function does in glibc: it ends the process, whatever our options say.
STICKY_INLINE void fortify([[maybe_unused]] size_t needed, [[maybe_unused]] size_t capacity) {
#ifdef STICKY_LIBC_GLIBC
  if (STICKY_UNLIKELY(needed > capacity)) __chk_fail();
#endif
}

}  // namespace sticky::checked

// These define a checked call from its result, its name, its parameters in parentheses and an
// expression. There, `call` is the name and `capacity` what _FORTIFY_SOURCE knows of the
// destination.

#define STICKY_LIST(...) __VA_ARGS__
#ifdef STICKY_LIBC_GLIBC
#define STICKY_ON_GLIBC(...) __VA_ARGS__
#else
#define STICKY_ON_GLIBC(...)
#endif

// `twin` is empty, or STICKY_TWIN for a call whose __*_chk form takes the capacity last.
#define STICKY_CALL(twin, result, name, parameters, ...)      \
  STICKY_DEFINE(result, name, STICKY_LIST parameters) {       \
    [[maybe_unused]] constexpr size_t capacity = kNoCapacity; \
    [[maybe_unused]] const char* const call = #name;          \
    __VA_ARGS__;                                              \
  }                                                           \
  twin(result, name, parameters, __VA_ARGS__)
#define STICKY_ALONE(...)
#define STICKY_TWIN(result, name, parameters, ...)                                                 \
  STICKY_ON_GLIBC(STICKY_DEFINE(result, __##name##_chk, STICKY_LIST parameters, size_t capacity) { \
    const char* const call = #name;                                                                \
    __VA_ARGS__;                                                                                   \
  })

// The function that ours of this name stands in front of.
#define STICKY_NEXT(name) LibcCall<decltype(sticky_##name)>(#name)

// A call that `libc` completes.
#define STICKY_CHECKED(result, name, parameters, ...)                                          \
  STICKY_CALL(STICKY_ALONE, result, name, parameters, constexpr auto libc = STICKY_NEXT(name); \
              return __VA_ARGS__)
// The same with its twin, which refuses a capacity below `needed`.
#define STICKY_FORTIFIED(result, name, parameters, needed, ...)                               \
  STICKY_CALL(STICKY_TWIN, result, name, parameters, constexpr auto libc = STICKY_NEXT(name); \
              fortify(needed, capacity); return __VA_ARGS__)
// A call that we complete ourselves, with its twin.
#define STICKY_OWN(result, name, parameters, ...) \
  STICKY_CALL(STICKY_TWIN, result, name, parameters, return __VA_ARGS__)

// A call that takes `format` and `arguments` after its parameters, which end in a comma, in both
// its forms. `libc` is the one that takes a va_list.
#define STICKY_FORMATTED(result, name, list_name, label, Char, parameters, ...)                    \
  STICKY_DEFINE(result, list_name, STICKY_LIST parameters const Char* format, va_list arguments) { \
    constexpr auto libc = STICKY_NEXT(list_name);                                                  \
    const char* const call = "v" label;                                                            \
    return __VA_ARGS__;                                                                            \
  }                                                                                                \
  STICKY_DEFINE(result, name, STICKY_LIST parameters const Char* format, ...) {                    \
    constexpr auto libc = STICKY_NEXT(list_name);                                                  \
    const char* const call = label;                                                                \
    va_list arguments; /* va_end does nothing on our targets */                                    \
    va_start(arguments, format);                                                                   \
    return __VA_ARGS__;                                                                            \
  }
