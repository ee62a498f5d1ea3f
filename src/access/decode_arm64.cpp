#include "access/decode_arm64.h"

namespace sticky::access::arm64 {
namespace {

class Decoder {
 public:
  Decoder(uint32_t instruction, const Registers& registers)
      : word_(instruction), registers_(registers) {}

  [[nodiscard]] Touch decode() const {
    if (matches(0x3a000000, 0x38000000)) return single();
    if (matches(0x3a000000, 0x28000000)) return pair();
    if (matches(0x3f000000, 0x08000000)) return exclusive_or_ordered();
    if (matches(0x3f200c00, 0x19000000))  // LDAPUR, STLUR
      return at(signed_field(word_, 12, 9), size_t{1} << bits(30, 2), bits(22, 2) == 0);
    if (matches(0xbe000000, 0x0c000000)) return structure();
    if (zeroes_block(word_)) {
      const uintptr_t start = align_down(value_or_zero(bits(0, 5)), registers_.zva_block);
      return {{start, start + registers_.zva_block}, true};
    }
    if (matches(0x9e000000, 0x84000000)) return scalable();
    return {{}, bits(22, 1) == 0};
  }

 private:
  [[nodiscard]] uint32_t bits(unsigned low, unsigned width) const {
    return field(word_, low, width);
  }
  [[nodiscard]] bool matches(uint32_t mask, uint32_t value) const {
    return (word_ & mask) == value;
  }
  [[nodiscard]] uint64_t value_or_zero(unsigned number) const {
    return number == 31 ? 0 : registers_.x[number];
  }
  [[nodiscard]] Touch at(int64_t offset, size_t size, bool is_write) const {
    const uintptr_t start = registers_.x[bits(5, 5)] + static_cast<uint64_t>(offset);
    return {{start, start + size}, is_write};
  }

  [[nodiscard]] int64_t register_offset(unsigned scale) const {
    auto offset = static_cast<int64_t>(value_or_zero(bits(16, 5)));
    if (bits(13, 3) == 2) offset = static_cast<uint32_t>(offset);
    if (bits(13, 3) == 6) offset = static_cast<int32_t>(offset);
    return offset << (bits(12, 1) * scale);
  }

  [[nodiscard]] Touch single() const {
    const bool vector = bits(26, 1) == 1;
    const unsigned scale = vector && bits(23, 1) == 1 ? 4 : bits(30, 2);
    const size_t size = size_t{1} << scale;
    const bool is_write = bits(22, vector ? 1 : 2) == 0;
    if (bits(24, 1) == 1) return at(int64_t{bits(10, 12)} << scale, size, is_write);
    if (bits(21, 1) == 0)
      return at(bits(10, 2) == 1 ? 0 : signed_field(word_, 12, 9), size, is_write);
    if (bits(10, 2) == 2) return at(register_offset(scale), size, is_write);
    if (bits(10, 2) == 0) return at(0, size, bits(12, 4) != 12);  // atomics, or LDAPR
    return {{}, false};                                           // LDRAA
  }

  [[nodiscard]] Touch pair() const {
    const unsigned scale = 2 + (bits(26, 1) == 1 ? bits(30, 2) : bits(31, 1));
    const int64_t offset = bits(23, 2) == 1 ? 0 : signed_field(word_, 15, 7) << scale;
    return at(offset, size_t{2} << scale, bits(22, 1) == 0);
  }

  [[nodiscard]] Touch exclusive_or_ordered() const {
    const bool is_pair = bits(23, 1) == 0 && bits(21, 1) == 1;
    const bool swaps = bits(21, 1) == 1 && !is_exclusive(word_);
    return at(0, is_pair ? size_t{8} << bits(30, 1) : size_t{1} << bits(30, 2),
              swaps || bits(22, 1) == 0);
  }

  // LD1 to LD4, ST1 to ST4.
  [[nodiscard]] Touch structure() const {
    const bool is_write = bits(22, 1) == 0;
    if (bits(24, 1) == 0) {
      constexpr uint8_t kRegisters[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
      return at(0, kRegisters[bits(12, 4)] * (size_t{8} << bits(30, 1)), is_write);
    }
    unsigned scale = bits(14, 2);
    if (scale == 3)
      scale = bits(10, 2);  // to all lanes
    else if (scale == 2)
      scale += bits(10, 1);
    return at(0, (size_t{1} + (bits(13, 1) * 2) + bits(21, 1)) << scale, is_write);
  }

  // SVE. Only the contiguous LD1 and ST1 whose elements are as large in memory as in the register
  // are sized, from their first to their last active element.
  [[nodiscard]] Touch scalable() const {
    const bool is_write = bits(29, 2) == 3;
    const unsigned scale = bits(23, 2);
    const bool indexed = bits(13, 3) == 2;
    const bool immediate = bits(13, 3) == (is_write ? 7 : 5) && bits(20, 1) == 0;
    const size_t vector = registers_.vector_size;
    if (bits(29, 1) == 0 || scale != bits(21, 2) || (!indexed && !immediate)) return {{}, is_write};

    const uint8_t* predicate = registers_.predicates + (bits(10, 3) * vector / 8);
    Range active{vector, 0};
    for (size_t byte = 0; byte < vector; byte += size_t{1} << scale)
      if (((predicate[byte / 8] >> (byte % 8)) & 1) != 0)
        active = {std::min(active.start, byte), byte + (size_t{1} << scale)};
    if (active.empty()) return {{}, is_write};
    const int64_t offset = indexed ? static_cast<int64_t>(value_or_zero(bits(16, 5)) << scale)
                                   : signed_field(word_, 16, 4) * static_cast<int64_t>(vector);
    return at(offset + static_cast<int64_t>(active.start), active.size(), is_write);
  }

  uint32_t word_;
  const Registers& registers_;
};

}  // namespace

void BulkOperation::rewind(Registers& registers, uint64_t flags) const {
  if (stage == 0) return;
  uint64_t& count = registers.x[size];
  const bool counts_down = ((flags >> 29) & 1) != 0;
  // Either the addresses are those of the ends and the count is negative, or the copy runs
  // backwards.
  const bool negative = !counts_down && static_cast<int64_t>(count) < 0;
  if (negative) count = -count;
  if (negative || (counts_down && may_overlap && ((flags >> 31) & 1) != 0)) {
    registers.x[to] -= count;
    if (copies) registers.x[from] -= count;
  }
}

Touch decode(uint32_t instruction, const Registers& registers) {
  return Decoder(instruction, registers).decode();
}

}  // namespace sticky::access::arm64
