#include "tag/pattern.h"

#include "os/random.h"
#include "tag/vectors.h"

namespace sticky::tag {

using Words = Vectors<16>;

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
    if (at == words && at < words_end && Words::hold(at, words_end - at, pattern)) {
      at = words_end - 1;
    } else if (!byte_holds(at, pattern)) {
      return at;
    }
  }
  return 0;
}

bool is_zero(uintptr_t start, size_t size) { return Words::hold(start, size, 0); }

}  // namespace sticky::tag
