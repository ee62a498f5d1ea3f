// Scope guards for the access calls of stickymalloc.h, for C++11 and later. A constructor that
// fails throws std::system_error with the call's errno, or aborts where exceptions are off, so code
// in a guard's scope never runs unprotected. A guard must end before its object is freed.
#ifndef STICKYMALLOC_HPP
#define STICKYMALLOC_HPP

#include <stickymalloc.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace stickymalloc {
namespace detail {

inline void require(bool succeeded, const char* call) {
  if (succeeded) return;
#if defined(__cpp_exceptions)
  throw std::system_error(errno, std::generic_category(), call);
#else
  std::perror(call);
  std::abort();
#endif
}

// Guards are neither copied nor moved.
class scope {
 public:
  scope() = default;
  scope(const scope&) = delete;
  scope& operator=(const scope&) = delete;
};

}  // namespace detail

// Shares a range; its grants end with it.
class shared_range : detail::scope {
 public:
  shared_range(void* start, std::size_t size) : start_(start), size_(size) {
    detail::require(sticky_share(start, size) == 0, "sticky_share");
  }
  ~shared_range() { sticky_unshare(start_, size_); }

  void grant(unsigned compartment, void* start, std::size_t size, sticky_permission permission) {
    detail::require(sticky_grant(compartment, start, size, permission) == 0, "sticky_grant");
  }
  // For one field of the shared object.
  template <typename Field>
  void grant(unsigned compartment, Field& field, sticky_permission permission) {
    grant(compartment, const_cast<char*>(&reinterpret_cast<const volatile char&>(field)),
          sizeof(field), permission);
  }

 private:
  void* start_;
  std::size_t size_;
};

// Keeps the calling thread in a compartment.
class compartment : detail::scope {
 public:
  explicit compartment(unsigned id) {
    detail::require(sticky_compartment_enter(id) == 0, "sticky_compartment_enter");
  }
  ~compartment() { sticky_compartment_leave(); }
};

// The same from anywhere, also from inside another compartment.
class nested_compartment : detail::scope {
 public:
  explicit nested_compartment(unsigned id) {
    detail::require(sticky_compartment_push(id) == 0, "sticky_compartment_push");
  }
  ~nested_compartment() { sticky_compartment_pop(); }
};

// Locks a heap object, and acts as the one pointer that works.
template <typename T>
class buffer_lock : detail::scope {
 public:
  explicit buffer_lock(T* object)
      : locked_(sticky_buffer_lock(const_cast<void*>(static_cast<const volatile void*>(object)))) {
    detail::require(locked_ != nullptr, "sticky_buffer_lock");
  }
  ~buffer_lock() { sticky_buffer_unlock(locked_); }

  // NOLINTNEXTLINE(modernize-use-nodiscard): C++11 has no such attribute
  T* get() const { return static_cast<T*>(locked_); }
  T* operator->() const { return get(); }

 private:
  void* locked_;
};

// Watches a range.
class watch : detail::scope {
 public:
  watch(void* start, std::size_t size, sticky_watch_fn* callback, void* context = nullptr)
      : start_(start), size_(size) {
    detail::require(sticky_watch(start, size, callback, context) == 0, "sticky_watch");
  }
  ~watch() { sticky_unwatch(start_, size_); }

 private:
  void* start_;
  std::size_t size_;
};

}  // namespace stickymalloc

#endif
