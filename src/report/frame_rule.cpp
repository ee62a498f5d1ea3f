#include "report/frame_rule.h"

#include <algorithm>

#include "report/dwarf_reader.h"

namespace sticky::report {
namespace {

// DWARF's numbers for the registers.
#if defined(__x86_64__)
constexpr uint64_t kFramePointer = 6;
constexpr uint64_t kStackPointer = 7;
constexpr uint64_t kReturnAddress = 16;
#else
constexpr uint64_t kFramePointer = 29;
constexpr uint64_t kReturnAddress = 30;
constexpr uint64_t kStackPointer = 31;
#endif

// DW_CFA_*. The last three carry an operand in their low six bits.
enum Opcode : uint8_t {
  op_nop = 0x00,
  op_advance_loc1 = 0x02,
  op_advance_loc2 = 0x03,
  op_advance_loc4 = 0x04,
  op_offset_extended = 0x05,
  op_restore_extended = 0x06,
  op_undefined = 0x07,
  op_same_value = 0x08,
  op_register = 0x09,
  op_remember_state = 0x0a,
  op_restore_state = 0x0b,
  op_def_cfa = 0x0c,
  op_def_cfa_register = 0x0d,
  op_def_cfa_offset = 0x0e,
  op_def_cfa_expression = 0x0f,
  op_expression = 0x10,
  op_offset_extended_sf = 0x11,
  op_def_cfa_sf = 0x12,
  op_def_cfa_offset_sf = 0x13,
  op_val_offset = 0x14,
  op_val_offset_sf = 0x15,
  op_val_expression = 0x16,
  op_negate_ra_state = 0x2d,
  op_args_size = 0x2e,
  op_advance_loc = 0x40,
  op_offset = 0x80,
  op_restore = 0xc0,
};

// What a group of functions has in common: a CIE.
struct Common {
  uint64_t code_unit = 0;
  uint64_t data_unit = 0;  // negative, in wrapping arithmetic as all offsets here
  uint8_t address_encoding = 0;
  bool has_extras = false;
  DwarfReader instructions{0, 0};
};

// One row of the table that the instructions describe, with the three columns that a walk needs.
class Row {
 public:
  static constexpr uint64_t kUnchanged = 0;
  static constexpr uint64_t kUnknown = uint64_t{1} << 63;
  static constexpr uint64_t kStoredInFrame = kUnknown + 1;  // in place of a register

  uint64_t cfa_register = kUnknown;
  uint64_t cfa_offset = 0;

  void save(uint64_t column, uint64_t offset) {
    if (column == kFramePointer) frame_ = offset;
    if (column == kReturnAddress) return_address_ = offset;
  }
  void restore(uint64_t column, const Row& initial) {
    save(column, column == kFramePointer ? initial.frame_ : initial.return_address_);
  }

  [[nodiscard]] FrameRule rule() const {
    if (return_address_ == kUnknown) return {.base = FrameRule::outermost};
    if (!fits(cfa_offset) || !fits(-return_address_)) return {};
    FrameRule result{};
    result.cfa = cfa_offset / 8;
    result.return_address = -return_address_ / 8;
    result.saved_frame = fits(-frame_) ? -frame_ / 8 : FrameRule::kLost;
    if (cfa_register == kStackPointer) result.base = FrameRule::stack_pointer;
    if (cfa_register == kFramePointer) result.base = FrameRule::frame_pointer;
    if (cfa_register == kStoredInFrame) result.base = FrameRule::realigned;
    return result;
  }

 private:
  static bool fits(uint64_t bytes) { return bytes % 8 == 0 && bytes / 8 < FrameRule::kLost; }

  uint64_t frame_ = kUnchanged;
  uint64_t return_address_ = kUnchanged;
};

class Interpreter {
 public:
  Interpreter(const Common& common, uint64_t target) : common_(common), target_(target) {}

  // The rule for the instruction that is `target` bytes into the function.
  FrameRule evaluate(const DwarfReader& instructions) {
    if (!run(common_.instructions)) return {};
    initial_ = row_;
    return run(instructions) ? row_.rule() : FrameRule{};
  }

 private:
  bool run(DwarfReader in) {
    while (in.left() != 0 && location_ <= target_) {
      if (!step(in)) return false;
    }
    return !in.failed();
  }

  bool step(DwarfReader& in) {
    const auto byte = in.fixed<uint8_t>();
    const uint8_t operand = byte & 0x3f;
    const uint8_t opcode = byte < op_advance_loc ? byte : byte - operand;
    switch (opcode) {
      case op_advance_loc:
        return advance(operand);
      case op_advance_loc1:
        return advance(in.fixed<uint8_t>());
      case op_advance_loc2:
        return advance(in.fixed<uint16_t>());
      case op_advance_loc4:
        return advance(in.fixed<uint32_t>());
      case op_offset:
        return change_column(op_offset_extended, operand, in);
      case op_restore:
        return change_column(op_restore_extended, operand, in);
      case op_remember_state:
        if (depth_ == std::size(remembered_)) return false;
        remembered_[depth_++] = row_;
        return true;
      case op_restore_state:
        if (depth_ == 0) return false;
        row_ = remembered_[--depth_];
        return true;
      case op_def_cfa:
        row_.cfa_register = in.unsigned_leb();
        [[fallthrough]];
      case op_def_cfa_offset:
        row_.cfa_offset = in.unsigned_leb();
        return true;
      case op_def_cfa_sf:
        row_.cfa_register = in.unsigned_leb();
        [[fallthrough]];
      case op_def_cfa_offset_sf:
        row_.cfa_offset = in.signed_leb() * common_.data_unit;
        return true;
      case op_def_cfa_register:
        row_.cfa_register = in.unsigned_leb();
        return true;
      case op_def_cfa_expression:
        return define_by_expression(in.take(in.unsigned_leb()));
      case op_args_size:
        in.unsigned_leb();
        return true;
      case op_nop:
      case op_negate_ra_state:  // the walk strips every return address, signed or not
        return true;
      default:
        return change_column(opcode, in.unsigned_leb(), in);
    }
  }

  bool advance(uint64_t units) {
    location_ += units * common_.code_unit;
    return true;
  }

  // The one expression that compilers write: GCC's, for a function that realigns its stack.
  bool define_by_expression(DwarfReader in) {
    constexpr uint8_t kFromFramePointer = 0x70 + kFramePointer;  // DW_OP_breg
    constexpr uint8_t kLoad = 0x06;                              // DW_OP_deref
    const bool is_in_frame = in.fixed<uint8_t>() == kFromFramePointer;
    row_.cfa_offset = -in.signed_leb();
    const bool is_known = is_in_frame && in.fixed<uint8_t>() == kLoad && in.left() == 0;
    row_.cfa_register = is_known ? Row::kStoredInFrame : Row::kUnknown;
    return true;
  }

  bool change_column(uint8_t opcode, uint64_t column, DwarfReader& in) {
    switch (opcode) {
      case op_offset_extended:
      case op_offset_extended_sf: {
        const uint64_t units = opcode == op_offset_extended ? in.unsigned_leb() : in.signed_leb();
        row_.save(column, units == 0 ? Row::kUnknown : units * common_.data_unit);
        return true;
      }
      case op_restore_extended:
        row_.restore(column, initial_);
        return true;
      case op_same_value:
        row_.save(column, Row::kUnchanged);
        return true;
      case op_undefined:
        break;
      case op_register:
      case op_val_offset:
      case op_val_offset_sf:
        in.unsigned_leb();
        break;
      case op_expression:
      case op_val_expression:
        in.take(in.unsigned_leb());
        break;
      default:
        return false;
    }
    row_.save(column, Row::kUnknown);
    return true;
  }

  const Common& common_;
  const uint64_t target_;
  uint64_t location_ = 0;
  Row row_;
  Row initial_;
  Row remembered_[4];
  size_t depth_ = 0;
};

// A reader from `address` to the end of its segment; an empty one if that is not readable.
DwarfReader reader_at(const Module& module, uintptr_t address) {
  const Elf64_Phdr* const segment = module.segment_at(address);
  if (segment == nullptr || (segment->p_flags & PF_R) == 0) return {0, 0};
  return {address, module.base + segment->p_vaddr + segment->p_memsz};
}

DwarfReader record_at(const Module& module, uintptr_t address) {
  DwarfReader in = reader_at(module, address);
  return in.take(in.fixed<uint32_t>());
}

bool read_common(DwarfReader in, Common& common) {
  if (in.fixed<uint32_t>() != 0) return false;
  const auto version = in.fixed<uint8_t>();
  if (version != 1 && version != 3) return false;
  DwarfReader letters = in;
  while (in.fixed<char>() != '\0') continue;
  common.code_unit = in.unsigned_leb();
  common.data_unit = in.signed_leb();
  if (in.unsigned_leb() != kReturnAddress) return false;

  DwarfReader extras{0, 0};
  while (const char letter = letters.fixed<char>()) {
    switch (letter) {
      case 'z':
        common.has_extras = true;
        extras = in.take(in.unsigned_leb());
        break;
      case 'R':
        common.address_encoding = extras.fixed<uint8_t>();
        break;
      case 'P':
        extras.encoded(extras.fixed<uint8_t>());
        break;
      case 'L':
        extras.take(1);
        break;
      case 'B':  // the other key for pointer authentication
      case 'G':  // a frame with MTE tags
        break;
      default:  // 'S', a signal frame, among them
        return false;
    }
  }
  common.instructions = in;
  return !in.failed() && !extras.failed();
}

// The last function record (FDE) that starts at or before `address`, by .eh_frame_hdr; or 0.
uintptr_t find_record(const Module& module, uintptr_t address) {
  struct Entry {
    int32_t function;
    int32_t record;
  };
  constexpr uint8_t kOffsetsFromTable = 0x3b;
  const Elf64_Phdr* const header = module.header(PT_GNU_EH_FRAME);
  if (header == nullptr) return 0;
  const uintptr_t origin = module.base + header->p_vaddr;
  DwarfReader in = reader_at(module, origin);
  if (in.fixed<uint8_t>() != 1) return 0;
  const auto section_encoding = in.fixed<uint8_t>();
  const auto count_encoding = in.fixed<uint8_t>();
  if (in.fixed<uint8_t>() != kOffsetsFromTable) return 0;
  in.encoded(section_encoding);
  const size_t count = in.encoded(count_encoding);
  if (count > in.left() / sizeof(Entry) || in.position() % alignof(Entry) != 0) return 0;

  const std::span entries(pointer_to<const Entry>(in.position()), count);
  const auto next = std::ranges::upper_bound(entries, static_cast<int64_t>(address - origin), {},
                                             &Entry::function);
  return next == entries.begin() ? 0 : origin + next[-1].record;
}

}  // namespace

FrameRule find_frame_rule(const Module& module, uintptr_t address) {
  const uintptr_t record = find_record(module, address);
  if (record == 0) return {};
  DwarfReader in = record_at(module, record);
  const uintptr_t body = in.position();
  Common common;
  if (!read_common(record_at(module, body - in.fixed<uint32_t>()), common)) return {};
  const uintptr_t start = in.encoded(common.address_encoding);
  const size_t size = in.encoded(common.address_encoding & 0x0f);
  if (common.has_extras) in.take(in.unsigned_leb());
  if (in.failed() || address - start >= size) return {};
  return Interpreter(common, address - start).evaluate(in);
}

}  // namespace sticky::report
