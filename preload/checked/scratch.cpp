#include "scratch.h"

#include <bit>

namespace sticky::checked {
namespace {

// By so much the bound of a call into scratch memory still exceeds the destination. No device asks
// for more room than that to hand over what fits.
constexpr size_t kMargin = 128 * kKiB;
constexpr size_t kSmallest = 4 * kMargin;
constexpr size_t kLargestKept = 64 * kMiB;
constexpr size_t kLargestWiped = 4 * kMiB;  // beyond that, the pages are given back
constexpr size_t kLogarithms = 64;

constinit uintptr_t spare_mappings[4] = {};

uintptr_t start_of(uintptr_t mapping) { return align_down(mapping, kLogarithms); }
size_t size_of(uintptr_t mapping) { return size_t{1} << (mapping % kLogarithms); }
void unmap(uintptr_t mapping) {
  os::unmap_metadata(pointer_to(start_of(mapping)), size_of(mapping));
}

}  // namespace

Scratch::Scratch(size_t size) : size_(size) { take(0); }

Scratch::Scratch(void* destination, size_t allowed, size_t bound)
    : destination_(destination),
      allowed_(allowed),
      size_(std::min(bound, align_up(allowed, os::page_size()) + kMargin)) {
  take(address_of(destination) % os::page_size());
}

void Scratch::take(size_t offset) {
  const size_t size = std::bit_ceil(std::max(offset + size_, kSmallest));
  for (uintptr_t& spare : spare_mappings) {
    if (load_relaxed(spare) != 0) mapping_ = __atomic_exchange_n(&spare, 0, __ATOMIC_ACQUIRE);
    if (mapping_ != 0) break;
  }
  if (mapping_ == 0 || size_of(mapping_) < size) {
    if (mapping_ != 0) unmap(mapping_);
    mapping_ = address_of(os::map_metadata(size));
    if (mapping_ != 0) mapping_ += std::countr_zero(size);
  }
  start_ = start_of(mapping_) + offset;
}

void Scratch::give_back() const {
  if (mapping_ == 0) return;
  if (size_of(mapping_) <= kLargestKept && used_ <= kLargestWiped) {
    kMemset(get(), 0, used_);
    for (uintptr_t& spare : spare_mappings) {
      uintptr_t none = 0;
      if (__atomic_compare_exchange_n(&spare, &none, mapping_, false, __ATOMIC_RELEASE,
                                      __ATOMIC_RELAXED)) {
        return;
      }
    }
  }
  unmap(mapping_);
}

bool Scratch::deliver(size_t bytes, const char* call) {
  mark_used(std::min(bytes, size_));
  if (bytes > allowed_) report_excess(destination_, bytes, Access::write, call);
  kMemmove(destination_, get(), std::min(bytes, allowed_));
  return bytes <= allowed_;
}

}  // namespace sticky::checked
