// Attributes and small arithmetic that every layer uses.
#pragma once

#include <cstddef>
#include <cstdint>

#define STICKY_EXPORT __attribute__((visibility("default")))
#define STICKY_INLINE inline __attribute__((always_inline))
#define STICKY_NOINLINE __attribute__((noinline))
#define STICKY_COLD __attribute__((cold, noinline))
// On declarations of shared variables, so that they are reached without the GOT.
#define STICKY_HIDDEN __attribute__((visibility("hidden")))
// Any other TLS model may call malloc.
#define STICKY_TLS __thread __attribute__((tls_model("initial-exec")))
// qemu-user 7.2 enters a signal handler with a misaligned stack.
#if defined(__x86_64__)
#define STICKY_SIGNAL_HANDLER __attribute__((force_align_arg_pointer))
#else
#define STICKY_SIGNAL_HANDLER
#endif
// For code that reads what other threads are changing, and says why that does no harm.
#define STICKY_RACY __attribute__((no_sanitize("thread")))
#define STICKY_LIKELY(condition) __builtin_expect(static_cast<bool>(condition), 1)
#define STICKY_UNLIKELY(condition) __builtin_expect(static_cast<bool>(condition), 0)
#define STICKY_CALLER() reinterpret_cast<uintptr_t>(__builtin_return_address(0))

namespace sticky {

constexpr size_t kKiB = size_t{1} << 10;
constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kGiB = size_t{1} << 30;

// `alignment` is a power of two.
constexpr uintptr_t align_down(uintptr_t value, size_t alignment) {
  return value & ~(alignment - 1);
}
constexpr uintptr_t align_up(uintptr_t value, size_t alignment) {
  return align_down(value + alignment - 1, alignment);
}

STICKY_INLINE uintptr_t address_of(const volatile void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}
template <typename T = void>
STICKY_INLINE T* pointer_to(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

// Makes the compiler forget how it came by these values, so that it cannot work ahead with what
// they were made of. On a short path that would cost more in saved registers than it gains.
template <typename... T>
STICKY_INLINE void settle(T&... values) {
  (
      [](auto& value) __attribute__((always_inline)) {
        asm volatile("" : "+r"(value) : : "memory");
      }(values),
      ...);
}

// For plain fields that one side reads without a lock.
template <typename T>
STICKY_INLINE T load_relaxed(const T& field) {
  T value;
  __atomic_load(&field, &value, __ATOMIC_RELAXED);
  return value;
}
template <typename T>
STICKY_INLINE T load_acquire(const T& field) {
  T value;
  __atomic_load(&field, &value, __ATOMIC_ACQUIRE);
  return value;
}
template <typename T, typename V>
STICKY_INLINE void store_relaxed(T& field, V value) {
  T converted = static_cast<T>(value);
  __atomic_store(&field, &converted, __ATOMIC_RELAXED);
}
template <typename T, typename V>
STICKY_INLINE void store_release(T& field, V value) {
  T converted = static_cast<T>(value);
  __atomic_store(&field, &converted, __ATOMIC_RELEASE);
}
// Returns the new value.
template <typename T, typename V>
STICKY_INLINE T add_relaxed(T& field, V amount) {
  return __atomic_add_fetch(&field, static_cast<T>(amount), __ATOMIC_RELAXED);
}

}  // namespace sticky
