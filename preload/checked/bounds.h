// How far a checked call may go from a pointer. Lock-free and async-signal-safe.
#pragma once

#include <type_traits>

#include "access/view.h"
#include "config/libc_checks.h"
#include "config/options.h"
#include "heap/lookup.h"
#include "runtime/compiled/compiled.h"

namespace sticky::checked {

using report::Access;

constexpr size_t kUnbounded = heap::kNotOurs;

// False before start-up too, when there is no object yet.
STICKY_INLINE bool checks_are_on() {
  return config::options.libc_checks && config::options.mode != config::Mode::off;
}

STICKY_INLINE bool must_detour() {
  using enum config::Detour;
  return config::has_libc_detour(libc_unknown, checks_off, permissions);
}

// Memory that is not ours stays so at least to the end of the map's unit.
STICKY_INLINE bool stays_foreign(uintptr_t address, size_t size) {
  return size <= heap::kUnit - (address % heap::kUnit) &&
         !runtime::may_touch_globals(address, size);
}

// The quick test, for when there is no detour. False means only that a closer look is needed. It
// keeps to few registers, so that memcpy has none to save.
STICKY_INLINE bool plainly_fits(const void* pointer, size_t size) {
  const uintptr_t address = address_of(pointer);
  const heap::Span* const span = heap::span_at(address);
  return span == nullptr ? stays_foreign(address, size) : heap::has_room(*span, address, size);
}

// For the quick forms: whether a call may go straight on to libc with `size` bytes at each pointer.
template <typename... Pointer>
STICKY_INLINE bool is_plain(size_t size, Pointer... pointers) {
  return STICKY_LIKELY(!must_detour()) && (STICKY_LIKELY(plainly_fits(pointers, size)) && ...);
}

// Whether a range has been shared, and there is no other reason for a detour.
STICKY_INLINE bool only_permissions_detour() {
  using enum config::Detour;
  return config::has_libc_detour(permissions) && !config::has_libc_detour(libc_unknown, checks_off);
}

STICKY_INLINE bool is_plainly_permitted(const void* pointer, size_t size, Access access) {
  const uintptr_t address = address_of(pointer);
  const heap::Span* const span = heap::span_at(address);
  if (span == nullptr) return stays_foreign(address, size);
  return heap::has_room(*span, address, size) &&
         access::plainly_allowed(address, size, access == Access::write);
}

size_t room_in_general(uintptr_t pointer, size_t wanted, Access access);

// The bytes that may be accessed at `pointer`. Only the first `wanted` are vouched for. The inline
// form takes half a KiB of code, and is for the few calls that programs make all the time.
size_t room(const void* pointer, size_t wanted, Access access);
STICKY_INLINE size_t inline_room(const void* pointer, size_t wanted, Access access) {
  const uintptr_t address = address_of(pointer);
  const size_t bytes = STICKY_UNLIKELY(must_detour()) ? 0 : heap::remaining_if_simple(address);
  const bool is_known =
      bytes != 0 && (bytes != heap::kNotOurs || !runtime::may_touch_globals(address, 1));
  return STICKY_LIKELY(is_known) ? bytes : room_in_general(address, wanted, access);
}

// Checks an access of exactly `size` bytes. Returns how many of them the call may go on with.
size_t check(const void* pointer, size_t size, Access access, const char* call);

// Reports an access that needs more room than there is. Returns only under on_error=log.
STICKY_COLD void report_excess(const void* pointer, size_t size, Access access, const char* call);

// Reports, and returns true, if `pointer` is into a freed object. For input calls, which may block.
STICKY_COLD bool report_if_freed(const void* pointer, size_t size, const char* call);

// The size of `count` characters, or SIZE_MAX if that is more.
template <typename Char>
constexpr size_t bytes_of(size_t count) {
  return count > SIZE_MAX / sizeof(Char) ? SIZE_MAX : count * sizeof(Char);
}

// room and check, counted in characters.

template <auto Room = room, typename Char>
STICKY_INLINE size_t room_for(const Char* pointer, size_t wanted, Access access) {
  const size_t bytes = Room(pointer, bytes_of<Char>(wanted), access);
  return bytes == kUnbounded ? kUnbounded : bytes / sizeof(Char);
}

template <typename Char>
STICKY_INLINE size_t check_count(const Char* pointer, size_t count, Access access,
                                 const char* call) {
  const size_t bytes = bytes_of<Char>(count);
  const size_t allowed = check(pointer, bytes, access, call);
  return allowed == bytes ? count : allowed / sizeof(Char);
}

// False if the access was reported.
template <typename Item>
STICKY_INLINE bool fits(const Item* items, size_t count, Access access, const char* call) {
  return check(items, bytes_of<Item>(count), access, call) == bytes_of<Item>(count);
}

// The same for a call's lesser arguments, each of which points to one item or is null. An item that
// is not const counts as written.
template <typename... Item>
STICKY_NOINLINE bool all_fit(const char* call, Item*... items) {
  return (fits(items, 1, std::is_const_v<Item> ? Access::read : Access::write, call) && ...);
}

}  // namespace sticky::checked
