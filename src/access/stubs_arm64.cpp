// A stub is "checks off", the copied sequence, and its exits. An exit is "checks on", a load from
// the guard page, and the offset to go on from. The first exit is the way out at the end.
#include "access/stubs_arm64.h"

#include <sys/mman.h>

#include <span>

#include "access/decode_arm64.h"
#include "os/syscall.h"

namespace sticky::access::arm64 {
namespace {

constexpr uint32_t kChecksOff = 0xd503419f;    // msr tco, #1
constexpr uint32_t kChecksOn = 0xd503409f;     // msr tco, #0
constexpr uint32_t kLoadLiteral = 0x5800001f;  // ldr xzr, <label>
constexpr uint32_t kBranch = 0x14000000;

constexpr size_t kWord = sizeof(uint32_t);
constexpr size_t kMaxSequence = 32;
constexpr size_t kExitWords = 3;
constexpr size_t kMaxStubSize = (1 + kMaxSequence + ((1 + kMaxSequence) * kExitWords)) * kWord;
constexpr size_t kAreaSize = os::kMaxPageSize;

constinit Range free_space{};     // its end is the guard page
constinit RangeMap<Range> stubs;  // by a hash of the sequence

// Where a branch keeps its distance, in instructions.
struct Distance {
  unsigned low;
  unsigned width;  // 0 for any other instruction

  [[nodiscard]] uint32_t set_in(uint32_t instruction, ptrdiff_t words) const {
    const uint32_t mask = ((1U << width) - 1) << low;
    return (instruction & ~mask) | ((static_cast<uint32_t>(words) << low) & mask);
  }
};
constexpr Distance kFar{0, 26};
constexpr Distance kNear{5, 19};

Distance distance_of(uint32_t instruction) {
  if ((instruction & 0xfc000000) == kBranch) return kFar;
  if ((instruction & 0xff000000) == 0x54000000) return kNear;    // b.cond
  if ((instruction & 0x7e000000) == 0x34000000) return kNear;    // cbz
  if ((instruction & 0x7e000000) == 0x36000000) return {5, 14};  // tbz
  return {0, 0};
}

bool branches_to_register(uint32_t instruction) { return (instruction & 0xfe000000) == 0xd6000000; }

bool must_run_in_place(uint32_t instruction) {
  return branches_to_register(instruction) || (instruction & 0xfc000000) == 0x94000000 ||  // bl
         (instruction & 0x1f000000) == 0x10000000 ||                                       // adr
         (instruction & 0x3b000000) == 0x18000000 ||  // a literal
         (instruction & 0xff000000) == 0xd4000000;    // svc, brk
}

// Returns the end of the stub.
uint32_t* write_stub(uint32_t* stub, std::span<const uint32_t> sequence, const uint32_t* guard) {
  const auto length = static_cast<ptrdiff_t>(sequence.size());
  uint32_t* copy = stub + 1;
  uint32_t* end = copy + length;
  const auto add_exit = [&](ptrdiff_t target) {
    end[0] = kChecksOn;
    end[1] = kNear.set_in(kLoadLiteral, guard - (end + 1));
    end[2] = static_cast<uint32_t>(target * kWord);
    end += kExitWords;
    return end - kExitWords;
  };

  stub[0] = kChecksOff;
  add_exit(length);
  for (ptrdiff_t i = 0; i < length; ++i) {
    const uint32_t instruction = copy[i] = sequence[i];
    const Distance distance = distance_of(instruction);
    if (distance.width != 0) {
      // A branch backwards leaves the stub too, so that no loop runs with signals blocked.
      const ptrdiff_t target = i + signed_field(instruction, distance.low, distance.width);
      if (target <= i || target >= length)
        copy[i] = distance.set_in(instruction, add_exit(target) - (copy + i));
    } else if (must_run_in_place(instruction)) {
      copy[i] = kFar.set_in(kBranch, add_exit(i) - (copy + i));
    }
  }
  return end;
}

bool make_executable(uintptr_t area, Range written) {
  // By hand, since an older libgcc's routine would take the BTI mark from the whole library.
  for (uintptr_t at = written.start; at < written.end; at += kWord)
    asm volatile("dc cvau, %0; dsb ish; ic ivau, %0" : : "r"(at) : "memory");
  asm volatile("dsb ish; isb" : : : "memory");
  // Stubs switch tag checks off and have no landing pads, so with BTI no branch can reach them.
  constexpr int kGuardedCode = PROT_READ | PROT_EXEC | 0x10;
  return !os::failed(os::sys(SYS_mprotect, area, kAreaSize, kGuardedCode)) ||
         os::protect(area, kAreaSize, os::Protection::read_execute);
}

// A single instruction is its own key.
uint64_t key_of(std::span<const uint32_t> sequence) {
  uint64_t key = 0;
  for (const uint32_t word : sequence) key = ((key ^ (key >> 29)) * 0x9e3779b97f4a7c15) + word;
  return key & (UINT64_MAX >> 1);
}

}  // namespace

size_t sequence_length(const uint32_t* code) {
  if (BulkOperation::is(code[0])) return BulkOperation::kStages;
  if (!is_load_exclusive(code[0])) return 1;
  bool may_have_ended = false;  // after a return, the next page need not be mapped
  for (size_t i = 1; i < kMaxSequence; ++i) {
    if (may_have_ended && address_of(code + i) % os::page_size() == 0) break;
    if (is_exclusive(code[i])) return is_load_exclusive(code[i]) ? 1 : i + 1;
    may_have_ended |= branches_to_register(code[i]) || distance_of(code[i]).width == kFar.width;
  }
  return 1;
}

Range stub_for(const uint32_t* code) {
  const std::span sequence(code, sequence_length(code));
  const uint64_t key = key_of(sequence);
  if (const auto* known = stubs.at(key)) return known->value;

  if (free_space.size() < kMaxStubSize) {
    const uintptr_t area = address_of(os::map_metadata(kAreaSize));
    if (area == 0) return {};
    free_space = {area, area + kAreaSize};
  }
  // Never writable and executable at once. A thread that is in this area meanwhile faults, waits
  // for the lock, and goes on.
  const uintptr_t area = free_space.end - kAreaSize;
  if (!RangeMap<Range>::reserve(1) || !os::protect(area, kAreaSize, os::Protection::read_write))
    return {};
  const Range stub{free_space.start,
                   address_of(write_stub(pointer_to<uint32_t>(free_space.start), sequence,
                                         pointer_to<uint32_t>(free_space.end)))};
  if (!make_executable(area, stub)) return {};
  free_space.start = stub.end;
  stubs.insert({key, key + 1}, stub);
  return stub;
}

bool is_exit(uintptr_t pc, int32_t& offset) {
  const auto* code = pointer_to<uint32_t>(pc);
  if (code[-1] != kChecksOn) return false;
  offset = static_cast<int32_t>(code[1]);
  return true;
}

size_t original_offset(Range stub, uintptr_t pc) { return pc - stub.start - kWord; }

}  // namespace sticky::access::arm64
