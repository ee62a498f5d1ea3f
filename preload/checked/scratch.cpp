#include "scratch.h"

#include <bit>

#include "os/random.h"

namespace sticky::checked {
namespace {

constexpr size_t kSmallest = 4 * Scratch::kMargin;
constexpr size_t kLargestKept = 64 * kMiB;
constexpr size_t kLargestWiped = 4 * kMiB;  // beyond that, the pages are given back
constexpr size_t kLogarithms = 64;
constexpr size_t kMarkSize = 8;

constinit uintptr_t spare_mappings[4] = {};

uintptr_t start_of(uintptr_t mapping) { return align_down(mapping, kLogarithms); }
size_t size_of(uintptr_t mapping) { return size_t{1} << (mapping % kLogarithms); }
void unmap(uintptr_t mapping) {
  os::unmap_metadata(pointer_to(start_of(mapping)), size_of(mapping));
}

}  // namespace

Scratch::Scratch(void* destination, size_t allowed, size_t bound, size_t margin)
    : destination_(destination),
      allowed_(std::min(allowed, bound)),
      size_(std::min(bound, align_up(allowed_, os::page_size()) + margin)) {
  const size_t offset =
      align_up(allowed_ + kMarkSize, os::page_size()) + (address_of(destination) % os::page_size());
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
    next_memset(get(), 0, used_);
    next_memset(pointer_to(start_of(mapping_)), 0, imitated_);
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

void Scratch::imitate() {
  imitated_ = std::min(allowed_ + kMarkSize, size_);
  mark_used(imitated_);
  next_memmove(get(), destination_, allowed_);
  // No byte of the mark is zero, so a terminator always shows.
  uint64_t bits = os::random();
  for (size_t i = allowed_; i < imitated_; i++, bits /= 255) get<uint8_t>()[i] = 1 + (bits % 255);
  next_memmove(pointer_to(start_of(mapping_)), get(), imitated_);
}

size_t Scratch::changed() const {
  const char* const before = pointer_to<char>(start_of(mapping_));
  size_t end = imitated_;
  while (end > 0 && get<char>()[end - 1] == before[end - 1]) end--;
  return end;
}

bool Scratch::deliver(size_t bytes, const char* call) {
  mark_used(std::min(bytes, size_));
  if (bytes > allowed_) report_excess(destination_, bytes, Access::write, call);
  next_memmove(destination_, get(), std::min(bytes, allowed_));
  return bytes <= allowed_;
}

}  // namespace sticky::checked
