// Defining checked calls. Ours for a name is checked_NAME, and next_NAME points to the function
// that completes it.
#pragma once

#include <algorithm>
#include <cstdarg>
#include <type_traits>

#include "gate.h"

namespace sticky::checked {

// Those that several files use.
extern "C" {
extern STICKY_HIDDEN void* (*next_memmove)(void*, const void*, size_t);
extern STICKY_HIDDEN void* (*next_memset)(void*, int, size_t);
extern STICKY_HIDDEN const char* (*next_memchr)(const char*, int, size_t);
extern STICKY_HIDDEN size_t (*next_strlen)(const char*);
extern STICKY_HIDDEN size_t (*next_strnlen)(const char*, size_t);
extern STICKY_HIDDEN size_t (*next_wcslen)(const wchar_t*);
extern STICKY_HIDDEN size_t (*next_wcsnlen)(const wchar_t*, size_t);
}

// Refers to a lambda, so that one copy of a check can make the call for many functions.
template <typename Signature>
class Callback;
template <typename Result, typename... Arguments>
class Callback<Result(Arguments...)> {
 public:
  template <typename Lambda>
  Callback(const Lambda& lambda)  // NOLINT(google-explicit-constructor)
      : lambda_(&lambda), run_([](const void* own, Arguments... arguments) -> Result {
          return (*static_cast<const Lambda*>(own))(arguments...);
        }) {}
  Result operator()(Arguments... arguments) const { return run_(lambda_, arguments...); }

 private:
  const void* lambda_;
  Result (*run_)(const void*, Arguments...);
};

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

#define STICKY_LIST(...) __VA_ARGS__
#ifdef STICKY_LIBC_GLIBC
#define STICKY_ON_GLIBC(...) __VA_ARGS__
#else
#define STICKY_ON_GLIBC(...)
#endif

// The macros below take a call's result, its name and its parameters in parentheses.

// NOLINTBEGIN(bugprone-macro-parentheses): these take types
#define STICKY_FUNCTION(result, name, parameters) \
  extern "C" STICKY_NOINLINE STICKY_HIDDEN result checked_##name parameters
#define STICKY_NEXT(result, name, parameters)                                              \
  extern "C" {                                                                             \
  STICKY_HIDDEN STICKY_SEALED std::add_pointer_t<result parameters> next_##name = nullptr; \
  }
// NOLINTEND(bugprone-macro-parentheses)

// A call that we complete ourselves. Its body follows.
#define STICKY_OWN(result, name, parameters)                        \
  STICKY_GATE(#name, name, "", "1b", Completion::other_name, false) \
  STICKY_FUNCTION(result, name, parameters)

// These end in an expression. There, `call` is the name, `libc` is next_NAME, and `capacity` is
// what _FORTIFY_SOURCE knows of the destination.
#define STICKY_BODY(name, libc_function, ...)          \
  {                                                    \
    [[maybe_unused]] const char* const call = name;    \
    [[maybe_unused]] const auto& libc = libc_function; \
    return __VA_ARGS__;                                \
  }

// A call that `libc` completes.
#define STICKY_CHECKED_AS(label, result, name, parameters, ...)        \
  STICKY_NEXT(result, name, parameters)                                \
  STICKY_GATE(#name, name, "", "next_" #name, Completion::next, false) \
  STICKY_FUNCTION(result, name, parameters) STICKY_BODY(label, next_##name, __VA_ARGS__)
#define STICKY_CHECKED(result, name, ...) STICKY_CHECKED_AS(#name, result, name, __VA_ARGS__)
// The same with its __*_chk twin, which takes the capacity last and refuses one below `needed`.
#define STICKY_FORTIFIED(result, name, parameters, needed, ...)                                 \
  STICKY_CHECKED(result, name, parameters, __VA_ARGS__)                                         \
  STICKY_ON_GLIBC(STICKY_OWN(result, __##name##_chk, (STICKY_LIST parameters, size_t capacity)) \
                      STICKY_BODY(#name, next_##name, fortify(needed, capacity), __VA_ARGS__))
// A call that we complete ourselves, with its twin.
#define STICKY_TWINS(result, name, parameters, ...)                                             \
  STICKY_OWN(result, name, parameters) {                                                        \
    constexpr size_t capacity = kNoCapacity;                                                    \
    STICKY_BODY(#name, nullptr, __VA_ARGS__)                                                    \
  }                                                                                             \
  STICKY_ON_GLIBC(STICKY_OWN(result, __##name##_chk, (STICKY_LIST parameters, size_t capacity)) \
                      STICKY_BODY(#name, nullptr, __VA_ARGS__))

// A call that takes `format` and `arguments` after its parameters, which end in a comma, in both
// its forms. `libc` is the one that takes a va_list.
#define STICKY_FORMATTED(result, name, list_name, label, Char, parameters, ...)                  \
  STICKY_CHECKED_AS("v" label, result, list_name,                                                \
                    (STICKY_LIST parameters const Char* format, va_list arguments), __VA_ARGS__) \
  STICKY_OWN(result, name, (STICKY_LIST parameters const Char* format, ...)) {                   \
    va_list arguments; /* va_end does nothing on our targets */                                  \
    va_start(arguments, format);                                                                 \
    STICKY_BODY(label, next_##list_name, __VA_ARGS__)                                            \
  }

// A call that compilers make on their own, so that its arguments are certain. Its quick form, whose
// body follows, stands in front of the gate, and goes on to gate_NAME where it cannot finish.
#define STICKY_QUICK(result, name, parameters, next, completion) \
  asm(".hidden gate_" #name);                                    \
  STICKY_GATE("gate_" #name, name, "", next, completion, true)   \
  extern "C" STICKY_HIDDEN result gate_##name parameters;        \
  STICKY_EXPORT result quick_##name parameters __asm__(#name);   \
  result quick_##name parameters
