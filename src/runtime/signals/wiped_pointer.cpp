#include "runtime/signals/wiped_pointer.h"

#include <ucontext.h>

#include <algorithm>
#include <bit>

#include "access/decode_arm64.h"
#include "access/decode_x86.h"
#include "heap/lookup.h"
#include "os/memory.h"
#include "report/unwind.h"

namespace sticky::runtime {
namespace {

#if defined(__x86_64__)
constexpr size_t kRegisterCount = 16;
constexpr size_t kInstructionStep = 1;
constexpr unsigned kIgnoredBits = 0;
#else
constexpr size_t kRegisterCount = 31;
constexpr size_t kInstructionStep = 4;
constexpr unsigned kIgnoredBits = 8;  // the top byte is no part of an address
#endif
// How far before the fault the load from the freed object is looked for.
constexpr size_t kLookBack = 64;

// The program may have read the wipe from a packed structure. It may have added an offset to it, or
// taken it for an offset and added it to an address.
bool is_wipe(uint64_t value) {
  constexpr int64_t kFarthest = int64_t{1} << 32;
  for (int shift = 0; shift < 64; shift += 8) {
    const uint64_t distance = value - std::rotr(tag::roots.wipe, shift);
    const int64_t offset = static_cast<int64_t>(distance << kIgnoredBits) >> kIgnoredBits;
    if (offset > -kFarthest && offset < kFarthest) return true;
    if (offset >> 48 == 0 && os::is_readable(offset)) return true;
  }
  return false;
}

// 0 if it cannot be read.
uint64_t word_at(uintptr_t address) {
  uint64_t word = 0;
  if (os::is_readable(address) && os::is_readable(address + sizeof word - 1))
    __builtin_memcpy(&word, pointer_to(address), sizeof word);
  return word;
}

// For each processor: the general registers, the address that the instruction at `pc` touches, and
// whether that instruction loads a whole register from memory or calls a function.
#if defined(__x86_64__)

struct Machine : access::x86::Registers {
  explicit Machine(const mcontext_t& saved) : access::x86::Registers{} {
    constexpr int kPlaces[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                               REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                               REG_R12, REG_R13, REG_R14, REG_R15};
    for (size_t i = 0; i < kRegisterCount; i++) value[i] = saved.gregs[kPlaces[i]];
  }
  uint64_t& operator[](size_t number) { return value[number]; }
};
constexpr size_t kStackPointer = 4;

// What follows the prefixes of a plain instruction.
struct Opcode {
  explicit Opcode(uintptr_t pc) {
    const auto* code = pointer_to<const uint8_t>(pc);
    while (*code == 0x2e || *code == 0x3e || *code == 0xf2 || *code == 0xf3) code++;
    if ((*code & 0xf0) == 0x40) rex = *code++;
    byte = *code;
    operands = code + 1;
  }
  [[nodiscard]] bool is_return() const { return byte == 0xc3; }
  [[nodiscard]] bool is_call_or_jump() const { return byte == 0xff && (reg() == 2 || reg() == 4); }
  [[nodiscard]] bool has_memory() const { return *operands < 0xc0; }
  [[nodiscard]] size_t reg() const { return ((*operands >> 3) & 7U) | ((rex & 4U) << 1); }
  [[nodiscard]] size_t base() const { return (*operands & 7U) | ((rex & 1U) << 3); }

  uint8_t rex = 0;
  uint8_t byte;
  const uint8_t* operands;
};

// For a jump through a register this is the target, and for a string operation whichever of its two
// addresses is wiped.
uintptr_t address_at(uintptr_t pc, Machine machine) {
  using access::x86::StringOperation;
  const Opcode opcode(pc);
  if (opcode.is_call_or_jump() && !opcode.has_memory()) return machine[opcode.base()];
  if (opcode.byte == 0x8b && (*opcode.operands & 0xc7) == 5) {  // a load relative to rip
    int32_t offset = 0;
    __builtin_memcpy(&offset, opcode.operands + 1, sizeof offset);
    return address_of(opcode.operands + 1) + sizeof offset + offset;
  }
  const access::x86::Operand operand = access::x86::decode(pointer_to<uint8_t>(pc), machine);
  const StringOperation string = operand.string;
  if (string == StringOperation::none) return operand.address;
  const uint64_t from = machine[6];
  const bool has_source = string != StringOperation::store && string != StringOperation::scan;
  return string == StringOperation::load || (has_source && is_wipe(from)) ? from : machine[7];
}

bool loads(uintptr_t pc, size_t number, size_t& offset) {
  const Opcode opcode(pc);
  offset = 0;
  return (opcode.rex & 8) != 0 && opcode.byte == 0x8b && opcode.has_memory() &&
         opcode.reg() == number;
}

// Data may look like a direct call, but seldom like one to an address within 16 MiB.
bool calls(uintptr_t pc) {
  const Opcode opcode(pc);
  return (opcode.byte == 0xe8 && static_cast<uint8_t>(opcode.operands[3] + 1) <= 1) ||
         (opcode.is_call_or_jump() && opcode.reg() == 2);
}

// Where a call, jump or return takes its target from memory, or 0.
uintptr_t place_of_target(uintptr_t pc, Machine machine) {
  const Opcode opcode(pc);
  if (opcode.is_return()) return machine[kStackPointer];
  return opcode.is_call_or_jump() && opcode.has_memory() ? address_at(pc, machine) : 0;
}

#else

struct Machine : access::arm64::Registers {
  explicit Machine(const mcontext_t& saved) : access::arm64::Registers{.zva_block = 1} {
    for (size_t i = 0; i < kRegisterCount; i++) x[i] = saved.regs[i];
    x[kRegisterCount] = saved.sp;
  }
  uint64_t& operator[](size_t number) { return x[number]; }
};

// Every instruction with a memory operand has its base in the same place, BLR and BR too.
uintptr_t address_at(uintptr_t pc, Machine machine) {
  using access::arm64::field;
  const uint32_t instruction = *pointer_to<uint32_t>(pc);
  if (access::arm64::BulkOperation::is(instruction)) {
    const access::arm64::BulkOperation bulk(instruction);
    return bulk.copies && is_wipe(machine[bulk.from]) ? machine[bulk.from] : machine[bulk.to];
  }
  const access::Range range = access::arm64::decode(instruction, machine).range;
  return range.empty() ? machine[field(instruction, 5, 5)] : range.start;
}

// LDR and LDUR, or either half of an LDP.
bool loads(uintptr_t pc, size_t number, size_t& offset) {
  using access::arm64::field;
  const uint32_t instruction = *pointer_to<uint32_t>(pc);
  const bool is_pair = (instruction & 0xfe400000) == 0xa8400000;
  offset = is_pair && field(instruction, 10, 5) == number ? sizeof(uint64_t) : 0;
  return (is_pair || (instruction & 0xfec00000) == 0xf8400000) &&
         (offset != 0 || field(instruction, 0, 5) == number);
}

// BL or BLR.
bool calls(uintptr_t pc) {
  const uint32_t instruction = *pointer_to<uint32_t>(pc);
  return (instruction >> 26) == 0x25 || (instruction >> 10) == 0xd63f0000 >> 10;
}

uintptr_t place_of_target(uintptr_t /*pc*/, const Machine& /*machine*/) { return 0; }

#endif

// Whether that register goes into the instruction's address.
bool depends_on(uintptr_t pc, Machine machine, size_t number) {
  const uintptr_t address = address_at(pc, machine);
  machine[number] ^= kMiB;
  return address_at(pc, machine) != address;
}

// The address from which a register was last loaded between `first` and `pc`, or 0. This assumes
// that the code ran straight and kept its other registers, so it is only a lead.
uintptr_t source_of(size_t number, uintptr_t first, uintptr_t pc, Machine machine) {
  size_t offset = 0;
  do {
    pc -= kInstructionStep;
    if (pc < first || calls(pc)) return 0;
  } while (!loads(pc, number, offset));
  // A load that has replaced its own base, as when a chain of pointers is followed.
  if (depends_on(pc, machine, number)) {
    const uintptr_t earlier = source_of(number, first, pc, machine);
    if (heap::remaining(earlier) < sizeof(uint64_t)) return 0;
    machine[number] = word_at(earlier);
  }
  return address_at(pc, machine) + offset;
}

bool blame(uintptr_t source, report::Fault& fault) {
  heap::Object object;
  const bool is_known =
      heap::find(source, object) && object.freed && heap::diagnose(source, 8, fault);
  fault.kind = report::Kind::use_after_free;
  fault.access = report::Access::read;
  fault.note = is_known ? "the program then followed the pointer that it read there"
                        : "the program followed a pointer that it had read from freed memory";
  return true;
}

}  // namespace

bool diagnose_wiped_pointer(report::Fault& fault) {
  Machine machine(static_cast<const ucontext_t*>(fault.context)->uc_mcontext);
  const report::Registers registers = report::Registers::of(fault.context);
  uintptr_t pc = registers.pc;
  // arm64 faults at the target of a call. The call itself is just before the return address.
  const bool has_jumped = is_wipe(pc);
  if (has_jumped) pc = registers.link - kInstructionStep;
  if (!os::is_readable(pc)) return has_jumped && blame(0, fault);

  const uintptr_t first = os::is_readable(pc - kLookBack) ? pc - kLookBack : pc;
  for (size_t number = 0; number < kRegisterCount; number++) {
    if (is_wipe(machine[number]) && depends_on(pc, machine, number))
      return blame(source_of(number, first, pc, machine), fault);
  }
  const uintptr_t place = place_of_target(pc, machine);
  return (has_jumped || (place != 0 && is_wipe(word_at(place)))) && blame(place, fault);
}

}  // namespace sticky::runtime
