// Calls whose bound reaches past their destination. That is no error as long as the data fits, so
// they are made into scratch memory, and what arrives is checked and copied over.
#pragma once

#include <cerrno>
#include <type_traits>

#include "access/access.h"
#include "bounds.h"
#include "cleanup.h"
#include "libc_calls.h"

namespace sticky::checked {

// Memory of the library's own, in front of a guard page. A few mappings are kept for the next call.
// Lock-free and async-signal-safe.
class Scratch {
 public:
  // By so much the bound of a call into scratch memory still exceeds the destination. No device
  // asks for more room than that to hand over what fits.
  static constexpr size_t kMargin = 128 * kKiB;

  explicit Scratch(size_t size) : Scratch(nullptr, 0, size, size) {}
  // In place of a destination that has `allowed` of the `bound` bytes that its caller states. It is
  // aligned as that is, which O_DIRECT cares about. A far bound is lowered, but still shows an
  // excess.
  Scratch(void* destination, size_t allowed, size_t bound, size_t margin = kMargin);

  // False if there is no address space for it.
  explicit operator bool() const { return mapping_ != 0; }
  template <typename Item = void>
  [[nodiscard]] Item* get() const {
    return pointer_to<Item>(start_);
  }
  [[nodiscard]] size_t size() const { return size_; }

  // For a call whose result does not say how much it has stored. imitate() gives the memory the
  // destination's contents and a random mark behind them, and changed() finds the last byte that
  // differs. A store that this overlooks would have changed nothing in the destination.
  void imitate();
  [[nodiscard]] size_t changed() const;

  // Says how many bytes hold the program's data, which is wiped at the end.
  void mark_used(size_t bytes) { used_ = std::max(used_, bytes); }
  // Copies what fits of `bytes` to the destination. False if that was not all, which is reported.
  bool deliver(size_t bytes, const char* call);

 private:
  void give_back() const;

  void* destination_;
  size_t allowed_;
  size_t size_;
  size_t used_ = 0;
  size_t imitated_ = 0;    // a second copy of so many bytes is at the start of the mapping
  uintptr_t mapping_ = 0;  // its address, plus the logarithm of its size
  uintptr_t start_ = 0;
  Cleanup cleanup_{[](void* self) { static_cast<Scratch*>(self)->give_back(); }, this};
};

// Whether a call can have its buffer as it is, given that `allowed` bytes of it may be used. The
// kernel fails on pages that a watch has closed, where a copy goes through.
STICKY_INLINE bool is_direct(const void* buffer, size_t size, size_t allowed = kUnbounded) {
  return STICKY_LIKELY(size <= allowed) &&
         (STICKY_LIKELY(!access::in_use()) || !access::is_trapped(address_of(buffer), size));
}

// The result of a call that is not made.
template <typename Result>
STICKY_COLD Result refuse(int error = EFAULT) {
  errno = error;
  if constexpr (std::is_pointer_v<Result>) {
    return nullptr;
  } else {
    return static_cast<Result>(-1);
  }
}

}  // namespace sticky::checked
