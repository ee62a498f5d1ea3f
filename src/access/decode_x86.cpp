#include "access/decode_x86.h"

#include <string_view>

namespace sticky::access::x86 {
namespace {

// The size of the memory operand, by opcode:
//   1 2 4 8  so many bytes        o  16 bytes     O  32 bytes
//   v  the operand size           y  4, or 8 with W
//   x  a vector    h q e  a half, quarter or eighth of one
//   p  a vector, or 8 for MMX     c  16, or 8 for MMX
//   s  a vector, or a scalar with F3 or F2
//   n  a vector, but h, q or e by the opcode's last digit with F3
//   *  see special_size           .  none, or not known
constexpr std::string_view kSizes[4] = {
    // One byte
    "1v1v....1v1v...."
    "1v1v....1v1v...."
    "1v1v....1v1v...."
    "1v1v....1v1v...."
    "................"
    "................"
    "...4.....v.v...."
    "................"
    "1v1v1v1v1v1v2.28"
    "................"
    "................"
    "................"
    "1v....1v........"
    "1v1v....********"
    "................"
    "......1v......1*",
    // 0F
    "................"
    "ss*8xx*8........"
    "........xx*x****"
    "................"
    "vvvvvvvvvvvvvvvv"
    ".sssxxxxss*xssss"
    "ppppppppppppppyp"
    "ppppppp.....xx*p"
    "................"
    "**11111111111111"
    "...vvv.....vvv*v"
    "1v.v..12v.vvvv12"
    "1vsy2.x*........"
    "xcccpp8.pppppppp"
    "pccppp*ppppppppp"
    "xcccppp.ppppppp.",
    // 0F 38
    "pppppppppppppppp"
    "nnn*nnxx48oOpppx"
    "hqehqhxxxxxxxxxx"
    "hqehqhxxxxxxxxxx"
    "xoxyxxxx....xyxy"
    "xxxxxx..48oO...."
    "....xxx.x......."
    "xxxx.xxx12...xxx"
    "...x........xxxx"
    "......xxxyxyxyxy"
    "......xxxyxyxyxy"
    "....xxxxxyxyxyxy"
    "....x...oooooo.x"
    "...........oxxxx"
    "................"
    "*vyy.yyy........",
    // 0F 3A
    "xxxxxxx.xx48xxxp"
    "....12y4ooOO.hxx"
    "14yx.xxy........"
    "........ooOO..xx"
    "xxxxx.x...xxx..."
    "xy..xyxy........"
    "oooo..xy........"
    "xxxx............"
    "................"
    "................"
    "................"
    "................"
    "............o.xx"
    "...............o"
    "................"
    "y...............",
};
static_assert(kSizes[0].size() + kSizes[1].size() + kSizes[2].size() + kSizes[3].size() == 4 * 256);

// x87, by opcode and then by the reg field.
constexpr uint8_t kX87Sizes[8][8] = {
    {4, 4, 4, 4, 4, 4, 4, 4},   {4, 0, 4, 4, 28, 2, 28, 2}, {4, 4, 4, 4, 4, 4, 4, 4},
    {4, 4, 4, 4, 0, 10, 0, 10}, {8, 8, 8, 8, 8, 8, 8, 8},   {8, 8, 8, 8, 108, 0, 108, 2},
    {2, 2, 2, 2, 2, 2, 2, 2},   {2, 2, 2, 2, 10, 8, 10, 8},
};

// In the order of VEX's pp field.
enum Prefix : uint8_t { kNoPrefix, k66, kF3, kF2 };
enum class Encoding : uint8_t { legacy, vex, evex };

struct Instruction {
  Encoding encoding = Encoding::legacy;
  Prefix prefix = kNoPrefix;
  bool narrow = false;       // has a 66 prefix, whatever else it has
  bool odd_address = false;  // relative to fs or gs, or of 32 bits
  bool wide = false;
  bool broadcast = false;
  unsigned base_high = 0;
  unsigned index_high = 0;
  unsigned mask_register = 0;
  size_t vector = 16;
  unsigned map = 0;
  unsigned opcode = 0;
  const uint8_t* modrm = nullptr;

  [[nodiscard]] unsigned key() const { return (map << 8) | opcode; }
  [[nodiscard]] unsigned reg() const { return (*modrm >> 3) & 7; }
  [[nodiscard]] size_t word() const { return wide ? 8 : 4; }
  [[nodiscard]] size_t operand_size() const { return narrow && !wide ? 2 : word(); }
  [[nodiscard]] bool is_mmx() const { return encoding == Encoding::legacy && prefix == kNoPrefix; }
};

const uint8_t* read_prefixes(const uint8_t* code, Instruction& result) {
  for (;; ++code) {
    if (*code == 0x66) {
      result.narrow = true;
      if (result.prefix == kNoPrefix) result.prefix = k66;
    } else if (*code == 0xf2 || *code == 0xf3) {
      result.prefix = *code == 0xf2 ? kF2 : kF3;
    } else if (*code == 0x64 || *code == 0x65 || *code == 0x67) {
      result.odd_address = true;
    } else if (*code != 0xf0 && (*code & 0xe7) != 0x26) {
      break;
    }
  }
  if ((*code & 0xf0) != 0x40) return code;
  result.wide = (*code & 8) != 0;
  result.index_high = (*code & 2U) << 2;
  result.base_high = (*code & 1U) << 3;
  return code + 1;
}

const uint8_t* read_vector_prefix(const uint8_t* code, Instruction& result) {
  const bool two_bytes = code[0] == 0xc5;
  const unsigned last = code[two_bytes ? 1 : 2];
  result.encoding = Encoding::vex;
  result.prefix = static_cast<Prefix>(last & 3);
  result.vector = (last & 4) != 0 ? 32 : 16;
  result.map = 1;
  if (two_bytes) return code + 2;

  result.index_high = (code[1] & 0x40) != 0 ? 0 : 8;
  result.base_high = (code[1] & 0x20) != 0 ? 0 : 8;
  result.map = code[1] & 15U;
  result.wide = (last & 0x80) != 0;
  if (code[0] == 0xc4) return code + 3;

  result.encoding = Encoding::evex;
  result.vector = size_t{16} << ((code[3] >> 5) & 3);
  result.broadcast = (code[3] & 0x10) != 0;
  result.mask_register = code[3] & 7U;
  return code + 4;
}

Instruction read_opcode(const uint8_t* code) {
  Instruction result;
  code = read_prefixes(code, result);
  if (*code == 0xc4 || *code == 0xc5 || *code == 0x62) {
    code = read_vector_prefix(code, result);
  } else if (*code == 0x0f) {
    result.map = 1;
    ++code;
    if (*code == 0x38 || *code == 0x3a) result.map = *code++ == 0x38 ? 2 : 3;
  }
  result.opcode = *code;
  result.modrm = code + 1;
  return result;
}

size_t by_prefix(const Instruction& it, size_t none, size_t with_66, size_t f3, size_t f2) {
  const size_t sizes[] = {none, with_66, f3, f2};
  return sizes[it.prefix];
}

size_t special_size(const Instruction& it) {
  const size_t x = it.vector;
  switch (it.key()) {
    case 0x0ff:  // call, jmp and push are the even ones
      return it.reg() >= 2 && it.reg() % 2 == 0 ? 8 : it.operand_size();
    case 0x112:  // movlps, movsldup, movddup
      return by_prefix(it, 8, 8, x, x == 16 ? 8 : x);
    case 0x116:  // movhps, movshdup
      return by_prefix(it, 8, 8, x, 0);
    case 0x12a:  // from integers
      return by_prefix(it, 8, 8, it.word(), it.word());
    case 0x12c:  // to integers
    case 0x12d:
      return by_prefix(it, 8, 16, 4, 8);
    case 0x12e:  // comiss
    case 0x12f:
      return by_prefix(it, 4, 8, 0, 0);
    case 0x15a:  // between float and double
      return by_prefix(it, x / 2, x, 4, 8);
    case 0x17e:  // movd, movq
      return by_prefix(it, it.word(), it.word(), 8, 0);
    case 0x190:  // seto and setno, or kmov
    case 0x191:
      if (it.encoding == Encoding::legacy) return 1;
      return by_prefix(it, 2, 1, 0, 0) * (it.wide ? 4 : 1);
    case 0x1ae:  // fxsave, ldmxcsr and their kin
      if (it.reg() < 2) return 512;
      return it.reg() < 4 ? 4 : 0;
    case 0x1c7:  // cmpxchg8b, cmpxchg16b
      return it.reg() == 1 ? 2 * it.word() : 0;
    case 0x1e6:  // between int and double
      return it.prefix == kF3 && !(it.wide && it.encoding == Encoding::evex) ? x / 2 : x;
    case 0x213:  // from half floats
      return x / 2;
    case 0x2f0:  // crc32, movbe
      return it.prefix == kF2 ? 1 : it.operand_size();
    default:
      return kX87Sizes[it.opcode % 8][it.reg()];
  }
}

size_t size_of(const Instruction& it) {
  char code = it.map < std::size(kSizes) ? kSizes[it.map][it.opcode] : '.';
  if (code == 'n') code = it.prefix == kF3 ? "hqehqh"[it.opcode % 16] : 'x';
  if (code != '.' && it.broadcast) return it.word();
  switch (code) {
    case '.':
      return 0;
    case '*':
      return special_size(it);
    case 'o':
      return 16;
    case 'O':
      return 32;
    case 'v':
      return it.operand_size();
    case 'y':
      return it.word();
    case 'x':
      return it.vector;
    case 'h':
      return it.vector / 2;
    case 'q':
      return it.vector / 4;
    case 'e':
      return it.vector / 8;
    case 'p':
      return it.is_mmx() ? 8 : it.vector;
    case 'c':
      return it.is_mmx() ? 8 : 16;
    case 's':
      return by_prefix(it, it.vector, it.vector, 4, 8);
    default:
      return static_cast<size_t>(code - '0');
  }
}

// For the moves and comparisons that string functions and vectorised loops mask; else 0.
size_t masked_element_size(const Instruction& it) {
  const size_t small = it.wide ? 2 : 1;
  switch (it.key()) {
    case 0x110:
    case 0x111:
    case 0x128:
    case 0x129:
    case 0x31e:
    case 0x31f:
      return it.word();
    case 0x16f:
    case 0x17f:
      return it.prefix == kF2 ? small : it.word();
    case 0x174:
      return 1;
    case 0x176:
      return 4;
    case 0x226:
    case 0x33e:
    case 0x33f:
      return small;
    default:
      return 0;
  }
}

// False for a register, and for an address relative to rip, which is never in the heap.
bool find_address(const Instruction& it, const Registers& registers, Operand& operand) {
  const uint8_t* code = it.modrm;
  const unsigned mode = *code >> 6;
  unsigned base = *code++ & 7U;
  if (mode == 3 || (mode == 0 && base == 5)) return false;
  uint64_t address = 0;
  if (base == 4) {
    const unsigned index = ((*code >> 3) & 7U) | it.index_high;
    if (index != 4) address = registers.value[index] << (*code >> 6);
    base = *code++ & 7U;
  }
  const bool has_base = mode != 0 || base != 5;
  if (has_base) address += registers.value[base | it.base_high];
  if (mode == 1) {
    const size_t scale = it.encoding == Encoding::evex ? operand.size : 1;
    address += static_cast<uint64_t>(static_cast<int8_t>(*code++)) * scale;
  } else if (mode == 2 || !has_base) {
    int32_t displacement = 0;
    __builtin_memcpy(&displacement, code, sizeof(displacement));
    address += static_cast<uint64_t>(displacement);
    code += sizeof(displacement);
  }
  operand.end = code;
  operand.address = address;
  return true;
}

StringOperation string_operation(const Instruction& it) {
  switch (it.key() & ~1U) {
    case 0xa4:
      return StringOperation::move;
    case 0xa6:
      return StringOperation::compare;
    case 0xaa:
      return StringOperation::store;
    case 0xac:
      return StringOperation::load;
    case 0xae:
      return StringOperation::scan;
    default:
      return StringOperation::none;
  }
}

}  // namespace

Operand decode(const uint8_t* code, const Registers& registers) {
  const Instruction it = read_opcode(code);
  if (it.odd_address) return {};
  Operand operand{.string = string_operation(it)};
  if (operand.string != StringOperation::none) {
    operand.size = it.opcode % 2 == 0 ? 1 : it.operand_size();
    operand.repeated = it.prefix == kF3 || it.prefix == kF2;
    return operand;
  }
  operand.size = size_of(it);
  if (operand.size == 0 || !find_address(it, registers, operand)) return {};
  operand.element_size = static_cast<uint8_t>(it.broadcast ? 0 : masked_element_size(it));
  if (operand.element_size != 0) operand.mask_register = static_cast<uint8_t>(it.mask_register);
  return operand;
}

// Every start is tried. Of those that give the right address, the one that leaves the least for an
// immediate wins, and then the one with the most prefixes.
Operand decode_backwards(const uint8_t* next, const Registers& registers, Range range,
                         const uint8_t*& start) {
  constexpr size_t kLongest = 15;
  // The page before may not be there, nor the one behind.
  const size_t reach = std::min(kLongest, ((address_of(next) - 1) % os::kMaxPageSize) + 1);
  uint8_t copy[2 * kLongest] = {};
  for (size_t i = 0; i < reach; ++i)
    copy[i] = static_cast<const volatile uint8_t*>(next - reach)[i];
  Operand best{};
  size_t least = 4;
  for (size_t length = 2; length <= reach; ++length) {
    const Operand operand = decode(copy + reach - length, registers);
    if (operand.end == nullptr) continue;
    const auto immediate = static_cast<size_t>(copy + reach - operand.end);
    if (immediate > least || immediate == 3 ||
        range.within({operand.address, operand.address + operand.size}).empty())
      continue;
    best = operand;
    least = immediate;
    start = next - length;
  }
  return best;
}

}  // namespace sticky::access::x86
