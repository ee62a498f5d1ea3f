// Calls whose bound reaches past their destination. That is no error as long as the data fits, so
// they are made into scratch memory, and what arrives is checked and copied over.
#pragma once

#include <cerrno>
#include <type_traits>

#include "access/access.h"
#include "bounds.h"
#include "cleanup.h"

namespace sticky::checked {

// Memory of the library's own, in front of a guard page. A few mappings are kept for the next call.
// Lock-free and async-signal-safe.
class Scratch {
 public:
  explicit Scratch(size_t size);
  // In place of a destination that has `allowed` of the `bound` bytes that its caller states. It is
  // aligned as that is, which O_DIRECT cares about. A far bound is lowered, but still shows an
  // excess.
  Scratch(void* destination, size_t allowed, size_t bound);

  // False if there is no address space for it.
  explicit operator bool() const { return mapping_ != 0; }
  template <typename Item = void>
  [[nodiscard]] Item* get() const {
    return pointer_to<Item>(start_);
  }
  [[nodiscard]] size_t size() const { return size_; }

  // Says how many bytes hold the program's data, which is wiped at the end.
  void mark_used(size_t bytes) { used_ = bytes; }
  // Copies what fits of `bytes` to the destination. False if that was not all, which is reported.
  bool deliver(size_t bytes, const char* call);

 private:
  void take(size_t offset);
  void give_back() const;

  void* destination_ = nullptr;
  size_t allowed_ = 0;
  size_t size_;
  size_t used_ = 0;
  uintptr_t mapping_ = 0;  // its address, plus the logarithm of its size
  uintptr_t start_ = 0;
  Cleanup cleanup_{[](void* self) { static_cast<Scratch*>(self)->give_back(); }, this};
};

// Whether a call can have its buffer as it is, given that `allowed` bytes of it may be used. The
// kernel fails on pages that a watch has closed, where a copy goes through.
STICKY_INLINE bool is_direct(const void* buffer, size_t size, size_t allowed) {
  return STICKY_LIKELY(size <= allowed) &&
         (STICKY_LIKELY(!access::in_use()) || !access::is_trapped(address_of(buffer), size));
}

// The result of a call that is not made.
template <typename Result>
Result refuse(int error = EFAULT) {
  errno = error;
  if constexpr (std::is_pointer_v<Result>) {
    return nullptr;
  } else {
    return static_cast<Result>(-1);
  }
}

// How to learn what a call has stored.
enum class Stored : uint8_t {
  counted,  // its result is the number of items
  text,     // by looking: it ends in a terminator, or in an error that leaves a part behind
  both,     // the larger of the two
};

// How many items, of at most `count`, no longer have all their bits set.
template <typename Item>
size_t changed_items(const Item* items, size_t count) {
  while (count > 0 && items[count - 1] == static_cast<Item>(-1)) count--;
  return count;
}

template <Stored kStored, typename Item, typename Bound, typename Run>
STICKY_COLD auto fill_generously(const char* call, Item* to, size_t allowed, Bound bound, Run run) {
  using Result = decltype(run(to, bound));
  if (allowed == 0 && report_if_freed(to, sizeof(Item), call)) return refuse<Result>();
  Scratch scratch(to, allowed * sizeof(Item), bytes_of<Item>(bound));
  if (!scratch) return refuse<Result>(ENOMEM);
  Item* const items = scratch.get<Item>();
  const size_t count = scratch.size() / sizeof(Item);
  const size_t marked = std::min(allowed + 1, count);
  if constexpr (kStored != Stored::counted) kMemset(items, -1, marked * sizeof(Item));
  Result result = run(items, static_cast<Bound>(count));
  size_t stored = 0;
  if constexpr (kStored != Stored::counted) stored = changed_items(items, marked);
  if constexpr (kStored != Stored::text) {
    if (static_cast<ssize_t>(result) > 0)
      stored = std::max(stored, std::min<size_t>(result, count));
  }
  if constexpr (std::is_pointer_v<Result>) {
    if (result == items) result = to;
  }
  return scratch.deliver(stored * sizeof(Item), call) ? result : refuse<Result>();
}

// `run(to, bound)` makes a call that stores at most `bound` items.
template <Stored kStored, typename Item, typename Bound, typename Run>
STICKY_INLINE auto fill(const char* call, Item* to, Bound bound, Run run) {
  const size_t wanted = bound > 0 ? static_cast<size_t>(bound) : 0;
  const size_t allowed = room_for(to, wanted, Access::write);
  if (wanted == 0 || is_direct(to, bytes_of<Item>(wanted), bytes_of<Item>(allowed)))
    return run(to, bound);
  return fill_generously<kStored>(call, to, std::min(allowed, wanted), bound, run);
}

}  // namespace sticky::checked
