// The memory operand of an A64 load or store. A fault gives only one address, and not always the
// direction.
#pragma once

#include "access/touch.h"

namespace sticky::access::arm64 {

struct Registers {
  uint64_t x[32];  // the last is sp
  size_t zva_block;
  // SVE: the size of a vector in bytes, and the predicates, each an eighth of that. 0 if unknown.
  size_t vector_size;
  const uint8_t* predicates;
};

// The range is empty if it is not known. An atomic update is a write.
Touch decode(uint32_t instruction, const Registers& registers);

constexpr uint32_t field(uint32_t instruction, unsigned low, unsigned width) {
  return (instruction >> low) & ((1U << width) - 1);
}
constexpr int64_t signed_field(uint32_t instruction, unsigned low, unsigned width) {
  return static_cast<int32_t>(instruction << (32 - low - width)) >> (32 - width);
}

// DC ZVA.
constexpr bool zeroes_block(uint32_t instruction) { return (instruction >> 5) == 0xd50b7420 >> 5; }

// FEAT_MOPS makes a memcpy, memmove or memset three instructions in a row: a prologue, the main
// part and an epilogue.
struct BulkOperation {
  static constexpr bool is(uint32_t instruction) {
    return (instruction & 0xfb200c00) == 0x19000400;
  }
  explicit constexpr BulkOperation(uint32_t instruction)
      : copies(field(instruction, 22, 2) != 3),
        may_overlap(copies && field(instruction, 26, 1) == 1),
        stage(field(instruction, copies ? 22 : 14, 2)),
        to(field(instruction, 0, 5)),
        from(field(instruction, 16, 5)),
        size(field(instruction, 5, 5)) {}

  // Gives the registers the form that the prologue takes, for the part that is still to do. `flags`
  // is PSTATE, which tells which of two forms this CPU keeps them in.
  void rewind(Registers& registers, uint64_t flags) const;

  static constexpr unsigned kStages = 3;
  bool copies;
  bool may_overlap;
  unsigned stage;
  unsigned to, from, size;  // registers
};

// Single registers and pairs; the pair encoding with bit 31 clear is CASP.
constexpr bool is_exclusive(uint32_t instruction) {
  return (instruction & 0x3fa00000) == 0x08000000 || (instruction & 0xbfa00000) == 0x88200000;
}
constexpr bool is_load_exclusive(uint32_t instruction) {
  return is_exclusive(instruction) && field(instruction, 22, 1) == 1;
}

}  // namespace sticky::access::arm64
