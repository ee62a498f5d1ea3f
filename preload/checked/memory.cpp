// memcpy, mempcpy, memmove and memset, their wide forms and their kin. Under on_error=log they do
// the part of the work that is in bounds.
#include "bounds.h"
#include "libc_calls.h"

namespace sticky::checked {

STICKY_NEXT(void*, memmove, (void*, const void*, size_t))
STICKY_NEXT(void*, memcpy, (void*, const void*, size_t))
STICKY_NEXT(void*, memset, (void*, int, size_t))

namespace {

#if defined(__x86_64__)
// Ours also stands in for memcpy@GLIBC_2.2.5, which allows overlap. glibc runs the same code here.
constexpr auto& kMemcpy = next_memmove;
#else
constexpr auto& kMemcpy = next_memcpy;
#endif

STICKY_NOINLINE void* copy(void* to, const void* from, size_t size, size_t capacity,
                           const char* call) {
  size_t allowed = size;
  if (checks_are_on()) {
    allowed = check(to, size, Access::write, call);
    allowed = std::min(allowed, check(from, size, Access::read, call));
  }
  fortify(size, capacity);
  return next_memmove(to, from, allowed);
}

// Every memcpy comes here once a range is shared, and while the checks are off.
STICKY_NOINLINE void* copy_after_detour(void* to, const void* from, size_t size, size_t capacity,
                                        const char* call) {
  const bool passes = only_permissions_detour() ? is_plainly_permitted(to, size, Access::write) &&
                                                      is_plainly_permitted(from, size, Access::read)
                                                : !checks_are_on();
  if (STICKY_LIKELY(passes && size <= capacity)) return next_memmove(to, from, size);
  return copy(to, from, size, capacity, call);
}

STICKY_NOINLINE void* fill(void* to, int value, size_t size, size_t capacity, const char* call) {
  const size_t allowed = checks_are_on() ? check(to, size, Access::write, call) : size;
  fortify(size, capacity);
  return next_memset(to, value, allowed);
}

wchar_t* copy_wide(wchar_t* to, const wchar_t* from, size_t count, size_t capacity,
                   const char* call) {
  return static_cast<wchar_t*>(
      copy(to, from, bytes_of<wchar_t>(count), bytes_of<wchar_t>(capacity), call));
}

}  // namespace

// The quick forms make no call but their last, so they need no stack frame. `source` is empty or
// names the second pointer.
// NOLINTBEGIN(bugprone-macro-parentheses): these take types
#define QUICK(name, direct, general, Second, source)                               \
  STICKY_FUNCTION(void*, name, (void* to, Second second, size_t size)) {           \
    return general(to, second, size, kNoCapacity, #name);                          \
  }                                                                                \
  STICKY_QUICK(void*, name, (void* to, Second second, size_t size), "next_" #name, \
               Completion::libc) {                                                 \
    return is_plain(size, to STICKY_LIST source) ? direct(to, second, size)        \
                                                 : gate_##name(to, second, size);  \
  }                                                                                \
  STICKY_ON_GLIBC(QUICK_TWIN(__##name##_chk, #name, direct, general, Second, source))
#define QUICK_TWIN(name, call, direct, general, Second, source)                            \
  STICKY_FUNCTION(void*, name, (void* to, Second second, size_t size, size_t capacity)) {  \
    return general(to, second, size, capacity, call);                                      \
  }                                                                                        \
  STICKY_QUICK(void*, name, (void* to, Second second, size_t size, size_t capacity), "1b", \
               Completion::other_name) {                                                   \
    if (STICKY_UNLIKELY(size > capacity)) return gate_##name(to, second, size, capacity);  \
    /* The capacity has done its work, and to keep it would take a register. */            \
    return is_plain(size, to STICKY_LIST source) ? direct(to, second, size)                \
                                                 : gate_##name(to, second, size, size);    \
  }
#define COPIES(name, Item, ...) \
  STICKY_TWINS(Item*, name, (Item * to, const Item* from, size_t count), __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

QUICK(memcpy, kMemcpy, copy_after_detour, const void*, (, second))
QUICK(memmove, next_memmove, copy_after_detour, const void*, (, second))
QUICK(memset, next_memset, fill, int, ())

COPIES(mempcpy, char, static_cast<char*>(copy(to, from, count, capacity, call)) + count)
COPIES(wmemcpy, wchar_t, copy_wide(to, from, count, capacity, call))
COPIES(wmemmove, wchar_t, copy_wide(to, from, count, capacity, call))
COPIES(wmempcpy, wchar_t, copy_wide(to, from, count, capacity, call) + count)
STICKY_OWN(void, bcopy, (const void* from, void* to, size_t size)) {
  copy(to, from, size, kNoCapacity, "bcopy");
}
STICKY_OWN(void*, memccpy, (char* to, const char* from, int last, size_t size)) {
  const size_t readable = std::min(size, room(from, size, Access::read));
  const char* const found = next_memchr(from, last, readable);
  const size_t length = found != nullptr ? found - from + 1 : std::min(size - 1, readable) + 1;
  copy(to, from, size != 0 ? length : 0, kNoCapacity, "memccpy");
  return found != nullptr ? to + length : nullptr;
}

// The explicit forms need nothing more, since no compiler sees through next_memset.
STICKY_TWINS(void*, memset_explicit, (void* to, int value, size_t size),
             fill(to, value, size, capacity, call))
STICKY_TWINS(void, explicit_bzero, (void* to, size_t size), (void)fill(to, 0, size, capacity, call))
STICKY_OWN(void, bzero, (void* to, size_t size)) { fill(to, 0, size, kNoCapacity, "bzero"); }
STICKY_FORTIFIED(wchar_t*, wmemset, (wchar_t * to, wchar_t value, size_t count), count,
                 libc(to, value, check_count(to, count, Access::write, call)))

}  // namespace sticky::checked
