// The memory operand of an x86-64 instruction. A fault gives only one address, and a watch has to
// know whether an access that starts beside it reaches into it. The result never decides how the
// instruction runs, with the exception of the plain string moves.
#pragma once

#include "access/range_map.h"

namespace sticky::access::x86 {

// By their numbers in instructions: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 and so on.
struct Registers {
  uint64_t value[16];
};

enum class StringOperation : uint8_t { none, move, compare, store, load, scan };

struct Operand {
  uintptr_t address;
  size_t size;  // 0 if it is not known; of one element for a string operation
  StringOperation string;
  bool repeated;
  // AVX-512: only the elements that this opmask register selects are touched. 0 means all.
  uint8_t mask_register;
  uint8_t element_size;
  const uint8_t* end;  // of the code that gives the address: only an immediate can follow
};

// Reads no byte beyond the instruction.
Operand decode(const uint8_t* code, const Registers& registers);

// For a trap that comes after its instruction, which ends at `next` and has touched `range`. Sets
// `start` to that instruction. The size is 0 if it cannot be told, as when it has overwritten a
// register of its own address.
Operand decode_backwards(const uint8_t* next, const Registers& registers, Range range,
                         const uint8_t*& start);

}  // namespace sticky::access::x86
