// memcpy, mempcpy, memmove and memset, their wide forms and their kin.
#include <algorithm>

#include "bounds.h"
#include "libc_calls.h"

namespace sticky::checked {
namespace {

#if defined(__x86_64__)
// Ours also stands in for memcpy@GLIBC_2.2.5, which allows overlap. glibc runs the same code here.
constexpr CopyCall kMemcpy = kMemmove;
#else
constexpr CopyCall kMemcpy("memcpy");
#endif
constexpr CopyCall kMempcpy("mempcpy");
constexpr LibcCall<wchar_t*(wchar_t*, wchar_t, size_t)> kWmemset("wmemset");

// The general forms. Under on_error=log they do the part of the work that is in bounds.

STICKY_NOINLINE void* copy_with_care(void* to, const void* from, size_t size, size_t capacity,
                                     const char* call) {
  size_t allowed = size;
  if (checks_are_on()) {
    allowed = check(to, size, Access::write, call);
    allowed = std::min(allowed, check(from, size, Access::read, call));
  }
  fortify(size, capacity);
  kMemmove(to, from, allowed);
  return to;
}

// Every call comes here once a range is shared, and while the checks are off.
STICKY_NOINLINE void* copy(void* to, const void* from, size_t size, size_t capacity,
                           const char* call) {
  const bool passes = only_permissions_detour() ? is_plainly_permitted(to, size, Access::write) &&
                                                      is_plainly_permitted(from, size, Access::read)
                                                : !checks_are_on() && libc_is_known();
  if (STICKY_LIKELY(passes && size <= capacity)) return kMemmove.known()(to, from, size);
  return copy_with_care(to, from, size, capacity, call);
}

STICKY_NOINLINE void* copy_to_end(void* to, const void* from, size_t size, size_t capacity,
                                  const char* call) {
  return static_cast<char*>(copy(to, from, size, capacity, call)) + size;
}

STICKY_NOINLINE void* fill(void* to, int value, size_t size, size_t capacity, const char* call) {
  const size_t allowed = checks_are_on() ? check(to, size, Access::write, call) : size;
  fortify(size, capacity);
  kMemset(to, value, allowed);
  return to;
}

// The quick forms make no call but their last, so they need no stack frame.

template <auto General>
STICKY_INLINE void* quick_copy(CopyCall libc, void* to, const void* from, size_t size,
                               size_t capacity, const char* call) {
  if (STICKY_UNLIKELY(must_detour()) || STICKY_UNLIKELY(size > capacity) ||
      STICKY_UNLIKELY(!plainly_fits(to, size)) || STICKY_UNLIKELY(!plainly_fits(from, size))) {
    return General(to, from, size, capacity, call);
  }
  return libc.known()(to, from, size);
}

STICKY_INLINE void* quick_fill(void* to, int value, size_t size, size_t capacity,
                               const char* call) {
  if (STICKY_UNLIKELY(must_detour()) || STICKY_UNLIKELY(size > capacity) ||
      STICKY_UNLIKELY(!plainly_fits(to, size))) {
    return fill(to, value, size, capacity, call);
  }
  return kMemset.known()(to, value, size);
}

wchar_t* copy_wide(wchar_t* to, const wchar_t* from, size_t count, size_t capacity,
                   const char* call) {
  return static_cast<wchar_t*>(quick_copy<copy>(kMemmove, to, from, bytes_of<wchar_t>(count),
                                                bytes_of<wchar_t>(capacity), call));
}

wchar_t* fill_wide(wchar_t* to, wchar_t value, size_t count, size_t capacity, const char* call) {
  const size_t allowed = check_count(to, count, Access::write, call);
  fortify(count, capacity);
  return kWmemset(to, value, allowed);
}

void* copy_until(char* to, const char* from, int last, size_t size, const char* call) {
  constexpr LibcCall<const char*(const char*, int, size_t)> kMemchr("memchr");
  const size_t readable = std::min(size, room(from, size, Access::read));
  const char* const found = kMemchr(from, last, readable);
  const size_t length = found != nullptr ? found - from + 1 : std::min(size - 1, readable) + 1;
  copy(to, from, size != 0 ? length : 0, kNoCapacity, call);
  return found != nullptr ? to + length : nullptr;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): Item is a type
#define COPIES(name, Item, ...) \
  STICKY_OWN(Item*, name, (Item * to, const Item* from, size_t count), __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

COPIES(memcpy, void, quick_copy<copy>(kMemcpy, to, from, count, capacity, call))
COPIES(memmove, void, quick_copy<copy>(kMemmove, to, from, count, capacity, call))
COPIES(mempcpy, void, quick_copy<copy_to_end>(kMempcpy, to, from, count, capacity, call))
COPIES(wmemcpy, wchar_t, copy_wide(to, from, count, capacity, call))
COPIES(wmemmove, wchar_t, copy_wide(to, from, count, capacity, call))
COPIES(wmempcpy, wchar_t, copy_wide(to, from, count, capacity, call) + count)
STICKY_CALL(STICKY_ALONE, void, bcopy, (const void* from, void* to, size_t size),
            quick_copy<copy>(kMemmove, to, from, size, capacity, call))
STICKY_CALL(STICKY_ALONE, void*, memccpy, (char* to, const char* from, int last, size_t size),
            return copy_until(to, from, last, size, call))

// The explicit forms need nothing more, since no compiler sees through the table of libc's calls.
STICKY_OWN(void*, memset, (void* to, int value, size_t size),
           quick_fill(to, value, size, capacity, call))
STICKY_OWN(void*, memset_explicit, (void* to, int value, size_t size),
           quick_fill(to, value, size, capacity, call))
STICKY_OWN(wchar_t*, wmemset, (wchar_t * to, wchar_t value, size_t count),
           fill_wide(to, value, count, capacity, call))
STICKY_CALL(STICKY_TWIN, void, explicit_bzero, (void* to, size_t size),
            quick_fill(to, 0, size, capacity, call))
STICKY_CALL(STICKY_ALONE, void, bzero, (void* to, size_t size),
            quick_fill(to, 0, size, capacity, call))

}  // namespace sticky::checked
