#include "tag/pattern.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "os/random.h"
#include "tag/vectors.h"

namespace sticky::tag {

namespace {

using Words = Vectors<16>;

#if defined(__x86_64__)
// Busy blocks are read whole, twice, and from the cache that is a matter of instructions.
__attribute__((target("avx2"))) bool holds_in_wide_steps(uintptr_t start, size_t steps,
                                                         uint64_t word) {
  const __m256i wanted = _mm256_set1_epi64x(static_cast<long long>(word));
  for (const auto* at = pointer_to<const __m256i_u>(start); steps != 0; steps--, at += 8) {
    __m256i differs{};
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) differs |= at[i] ^ wanted;
    if (_mm256_testz_si256(differs, differs) == 0) return false;
  }
  return true;
}
#endif

// Whether whole words, at least one, are all `word`.
bool holds(uintptr_t start, size_t size, uint64_t word) {
#if defined(__x86_64__)
  constexpr size_t kStep = 256;
  if (size >= kStep && roots.has_wide_vectors)
    return holds_in_wide_steps(start, size / kStep, word) &&
           holds_in_wide_steps(start + size - kStep, size % kStep != 0 ? 1 : 0, word);
#endif
  return Words::hold(start, size, word);
}

}  // namespace

uint64_t draw_pattern() {
  uint64_t bits = os::random();
  uint64_t word = 0;
  for (int byte = 0; byte < 8; byte++) {
    word = (word << 8) |
           (roots.repeated_guard_byte ? kRepeatedGuardByte : 0x80 + os::draw_below(0x7f, bits));
  }
  return word;
}

void fill(uintptr_t start, size_t size, uint64_t pattern) {
  uintptr_t end = start + size;
  for (; start < end && start % 8 != 0; start++)
    *pointer_to<uint8_t>(start) = byte_of(pattern, start);
  for (; start < end && end % 8 != 0; end--)
    *pointer_to<uint8_t>(end - 1) = byte_of(pattern, end - 1);
  if (start != end) Words::fill(start, end - start, pattern);
}

uintptr_t find_damage(uintptr_t start, size_t size, uint64_t pattern) {
  const uintptr_t end = start + size;
  const uintptr_t words = align_up(start, 8);
  const uintptr_t words_end = align_down(end, 8);
  for (uintptr_t at = start; at < end; at++) {
    if (at == words && at < words_end && holds(at, words_end - at, pattern)) {
      at = words_end - 1;
    } else if (!byte_holds(at, pattern)) {
      return at;
    }
  }
  return 0;
}

bool is_zero(uintptr_t start, size_t size) { return holds(start, size, 0); }

}  // namespace sticky::tag
