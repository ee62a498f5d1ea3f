// Filling and checking whole words, at least one, with vectors of 16 or 32 bytes. Up to four
// vectors take no loop, since the sizes of successive calls are hard to predict. The wider ones are
// for a file that is compiled for AVX2.
#pragma once

#include "tag/pattern.h"

namespace sticky::tag {

template <size_t Width>
struct VectorOf {
  // NOLINTBEGIN(modernize-use-using): clang lowers the alignment only of a typedef
  typedef long long Type __attribute__((vector_size(Width)));
  typedef long long InMemory __attribute__((vector_size(Width), aligned(8), may_alias));
  // NOLINTEND(modernize-use-using)
};

template <size_t Width>
class Vectors {
 public:
  static STICKY_INLINE void fill(uintptr_t start, size_t size, const uint64_t& word) {
    each_step(start, size, word, kStore, kStore);
  }

  static STICKY_INLINE bool hold(uintptr_t start, size_t size, const uint64_t& word) {
    return each_step(start, size, word, kCompare, kCompare) == 0;
  }

  // Checks that a range holds `word`, and zeroes it in the same pass. If it does not, it is left
  // as it was.
  static STICKY_INLINE bool exchange_for_zeroes(uintptr_t start, size_t size,
                                                const uint64_t& word) {
    const uintptr_t stopped = each_step(start, size, word, kCompare, kExchange);
    if (STICKY_UNLIKELY(stopped != 0)) {
      settle(start);
      for (uintptr_t at = start; at < stopped; at += 8) word_at(at) = word;
      return false;
    }
    if (size > kStep) fill(start + size - kStep, kStep, 0);
    return true;
  }

 private:
  using Vector = typename VectorOf<Width>::Type;
  using InMemory = typename VectorOf<Width>::InMemory;
  static constexpr size_t kStep = 4 * Width;

  enum Pass : uint8_t { kStore, kCompare, kExchange };

  static STICKY_INLINE Word& at(uintptr_t address, uint64_t /*like*/) { return word_at(address); }
  static STICKY_INLINE InMemory& at(uintptr_t address, const Vector& /*like*/) {
    return *reinterpret_cast<InMemory*>(address);
  }

  static STICKY_INLINE bool is_zero(uint64_t bits) { return bits == 0; }
  static STICKY_INLINE bool is_zero(const Vector& bits) {
#if defined(STICKY_AVX2)
    return _mm256_testz_si256(bits, bits) != 0;
#else
    return (bits[0] | bits[1]) == 0;
#endif
  }

  // The places may overlap. False if a comparison failed.
  template <typename Value, typename... Places>
  static STICKY_INLINE bool step(Pass pass, const Value& value, Places... places) {
    if (pass != kStore && STICKY_UNLIKELY(!is_zero((... | (at(places, value) ^ value)))))
      return false;
    if (pass != kCompare) ((at(places, value) = pass == kStore ? value : Value{}), ...);
    return true;
  }

  // A long range takes its last step first, with `overlapping`, since the one before may reach into
  // it. Returns 0, or how far the steps in order got.
  static STICKY_INLINE uintptr_t each_step(uintptr_t start, size_t size, const uint64_t& word,
                                           Pass overlapping, Pass pass) {
    if (size < 32) {
      const uint64_t value = word;
      return step(pass, value, start, start + (size / 2 & 8), start + size - 8) ? 0 : start;
    }
    // Else the word is loaded ahead of the test, and takes a detour into the vector.
    asm("" : : : "memory");
    const Vector value = Vector{} + static_cast<long long>(word);
    if (STICKY_LIKELY(size <= kStep)) {
      const size_t inner = ((size - 1) / 2) & Width;
      const uintptr_t last = start + size - Width;
      return step(pass, value, start, start + inner, last - inner, last) ? 0 : start;
    }
    const uintptr_t last = start + size - kStep;
    if (!step(overlapping, value, last, last + Width, last + (2 * Width), last + (3 * Width)))
      return start;
    do {
      if (!step(pass, value, start, start + Width, start + (2 * Width), start + (3 * Width)))
        return start;
      start += kStep;
    } while (start < last);
    return 0;
  }
};

}  // namespace sticky::tag
