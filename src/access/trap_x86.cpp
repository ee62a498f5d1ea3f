// Watched pages get a protection key where the CPU has them, and a step then opens them for one
// thread only. Otherwise they are closed with mprotect, and a step opens them for all.
#include <sys/mman.h>

#include <bit>
#include <utility>

#include "access/debug_registers.h"
#include "access/decode_x86.h"
#include "access/trap.h"
#include "access/watch_table.h"
#include "access/xsave.h"
#include "os/syscall.h"
#include "os/text.h"

// The trap flag stops a repeated string instruction after every element. So a page's worth of it
// runs in one of these: movs and then stos, for 1, 2, 4 and 8 bytes.
asm(R"(
  .pushsection .text
  .p2align 2
sticky_string_stubs:
  .irp instruction, movsb, movsw, movsl, movsq, stosb, stosw, stosl, stosq
  rep \instruction
  int3
  .p2align 2, 0xcc
  .endr
  .popsection
)");
extern "C" STICKY_HIDDEN const char sticky_string_stubs[];

namespace sticky::access::trap {
namespace {

using x86::StringOperation;

constexpr size_t kPage = os::kMaxPageSize;
constexpr size_t kStubSize = 4;
constexpr greg_t kTrapFlag = 0x100;
constexpr greg_t kDirectionFlag = 0x400;
constexpr greg_t kFaultWasWrite = 2;
constexpr greg_t kFaultWasFetch = 16;
constexpr int kKeyFault = 4;  // SEGV_PKUERR

constexpr long kKeyNotTried = -1;
constexpr long kNoKey = 0;
constinit long key = kKeyNotTried;

struct Step {
  uintptr_t running_at;  // 0 while there is no step
  uintptr_t original_pc;
  uint64_t signal_mask;
  uint64_t elements_left;  // of a string instruction, once its stub is through
  Range opened;            // spans the pages that mprotect has opened
};
STICKY_TLS Step step;

uint32_t key_denial() { return uint32_t{3} << (2 * key); }

uint32_t* key_rights_of(const ucontext_t& context) {
  return x86::saved_registers<x86::Component::key_rights, uint32_t, 1>(context);
}

long allocate_key() {
#ifdef STICKY_LIBC_BIONIC
  return kNoKey;  // an app that asks is killed
#else
  constexpr long kDisableAccess = 1;
  const long result = os::sys(SYS_pkey_alloc, 0, kDisableAccess);
  return os::failed(result) ? kNoKey : result;
#endif
}

bool set_armed(Range pages, bool armed) {
  if (key == kNoKey)
    return os::protect(pages.start, pages.size(),
                       armed ? os::Protection::none : os::Protection::read_write);
  return !os::failed(os::sys(SYS_pkey_mprotect, pages.start, pages.size(), PROT_READ | PROT_WRITE,
                             armed ? key : 0));
}

// Under the table's lock.
bool open(ucontext_t& context, uintptr_t address) {
  if (key != kNoKey) {
    uint32_t* rights = key_rights_of(context);
    if (rights != nullptr) *rights &= ~key_denial();
    return rights != nullptr;
  }
  const Range page = Range{address, address + 1}.widened_to(kPage);
  step.opened = step.opened.empty() ? page
                                    : Range{std::min(step.opened.start, page.start),
                                            std::max(step.opened.end, page.end)};
  return set_armed(page, false);
}

// Under the table's lock. A thread that is still stepping on one of them faults and opens it again.
void close_opened_pages() {
  watch_table.ranges.for_each_in(step.opened, [](Range part, const Watch& /*watch*/) {
    (void)set_armed(part.widened_to(kPage), true);
  });
  step.opened = {};
}

x86::Registers registers_of(const ucontext_t& context) {
  const greg_t* saved = context.uc_mcontext.gregs;
  x86::Registers registers{};
  uint64_t* next = registers.value;
  for (const int name : {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                         REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15})
    *next++ = static_cast<uint64_t>(saved[name]);
  return registers;
}

x86::Operand operand_of(const ucontext_t& context) {
  return x86::decode(pointer_to<uint8_t>(context.uc_mcontext.gregs[REG_RIP]),
                     registers_of(context));
}

// How many elements a stub is to do, which is up to the end of a page; 0 if no stub applies.
uint64_t stub_elements(const x86::Operand& operand, const ucontext_t& context) {
  const greg_t* saved = context.uc_mcontext.gregs;
  const bool moves = operand.string == StringOperation::move;
  if (!operand.repeated || (!moves && operand.string != StringOperation::store) ||
      (saved[REG_EFL] & kDirectionFlag) != 0)
    return 0;
  const auto room = [&](int name) {
    return (kPage - (static_cast<uint64_t>(saved[name]) % kPage)) / operand.size;
  };
  return std::min(
      {static_cast<uint64_t>(saved[REG_RCX]), room(REG_RDI), room(moves ? REG_RSI : REG_RDI)});
}

Touches string_touches(const x86::Operand& operand, const ucontext_t& context) {
  const size_t size = operand.size * std::max<uint64_t>(stub_elements(operand, context), 1);
  const auto at = [&](int name) {
    const auto start = static_cast<uintptr_t>(context.uc_mcontext.gregs[name]);
    return Range{start, start + size};
  };
  const StringOperation kind = operand.string;
  Touches touches{};
  if (kind != StringOperation::store && kind != StringOperation::scan)
    touches.each[0] = {at(REG_RSI), false};
  if (kind != StringOperation::load)
    touches.each[1] = {at(REG_RDI),
                       kind == StringOperation::move || kind == StringOperation::store};
  return touches;
}

// From the first to the last element that the opmask selects.
Range selected_part(const x86::Operand& operand, const ucontext_t& context) {
  const Range whole{operand.address, operand.address + operand.size};
  const uint64_t* masks = operand.mask_register == 0
                              ? nullptr
                              : x86::saved_registers<x86::Component::opmasks, uint64_t, 8>(context);
  if (masks == nullptr) return whole;
  const uint64_t mask = masks[operand.mask_register];
  const size_t element = operand.element_size;
  return whole.within({whole.start + (std::countr_zero(mask) * element),
                       whole.start + (std::bit_width(mask) * element)});
}

bool uses_stub() { return step.running_at != step.original_pc; }

void end_step(ucontext_t& context) {
  greg_t* saved = context.uc_mcontext.gregs;
  if (uses_stub()) {
    // The instruction itself does the rest, which may be nothing.
    saved[REG_RIP] = static_cast<greg_t>(step.original_pc);
    saved[REG_RCX] += static_cast<greg_t>(step.elements_left);
  } else {
    saved[REG_EFL] &= ~kTrapFlag;
  }
  if (key != kNoKey) *key_rights_of(context) |= key_denial();
  close_opened_pages();
  report::mask_on_return(&context) = step.signal_mask;
  step.running_at = 0;
}

}  // namespace

bool is_supported() { return true; }

size_t unit() { return kPage; }

bool arm(Range range, const heap::Object& /*object*/) {
  if (key == kKeyNotTried) key = allocate_key();
  return set_armed(range, true);
}

void disarm(Range range) {
  if (!set_armed(range, false))
    os::give_up("cannot end a watch: the process has no mapping left (vm.max_map_count)");
}

uintptr_t address_of_fault(const siginfo_t& info) {
  return info.si_code == (key == kNoKey ? SEGV_ACCERR : kKeyFault) ? address_of(info.si_addr) : 0;
}

Range units_of_fault(uintptr_t address, const ucontext_t& /*context*/) {
  return Range{address, address + 1}.widened_to(kPage);
}

bool find_touches(siginfo_t& info, const ucontext_t& context, Touches& touches) {
  const greg_t cause = context.uc_mcontext.gregs[REG_ERR];
  if ((cause & kFaultWasFetch) != 0) return false;
  const x86::Operand operand = operand_of(context);
  if (operand.string != StringOperation::none) {
    touches = string_touches(operand, context);
    return true;
  }
  // The fault says whether the decoding is right. If not, only the byte that it names is certain.
  const uintptr_t address = address_of(info.si_addr);
  const bool decoded = address - operand.address < operand.size;
  touches.each[0] = {decoded ? selected_part(operand, context) : Range{address, address + 1},
                     (cause & kFaultWasWrite) != 0};
  return true;
}

Range touched_before(const ucontext_t& context, Range piece, uintptr_t& pc) {
  const auto* const next = pointer_to<const uint8_t>(context.uc_mcontext.gregs[REG_RIP]);
  const uint8_t* start = next - 1;
  const x86::Operand operand = x86::decode_backwards(next, registers_of(context), piece, start);
  pc = address_of(start);
  return operand.size != 0 ? selected_part(operand, context) : piece;
}

bool begin_step(ucontext_t& context, uintptr_t address) {
  close_opened_pages();  // of a step that a handler of SIGFPE or SIGBUS jumped out of
  greg_t* saved = context.uc_mcontext.gregs;
  const x86::Operand operand = operand_of(context);
  step.original_pc = step.running_at = static_cast<uintptr_t>(saved[REG_RIP]);
  step.signal_mask = std::exchange(report::mask_on_return(&context), kQuietMask);
  if (const uint64_t elements = stub_elements(operand, context)) {
    const size_t stub =
        (operand.string == StringOperation::move ? 0 : 4) + std::countr_zero(operand.size);
    step.running_at = address_of(sticky_string_stubs) + (stub * kStubSize);
    step.elements_left = static_cast<uint64_t>(saved[REG_RCX]) - elements;
    saved[REG_RIP] = static_cast<greg_t>(step.running_at);
    saved[REG_RCX] = static_cast<greg_t>(elements);
  } else {
    saved[REG_EFL] |= kTrapFlag;
  }
  return open(context, address);
}

bool continue_step(const siginfo_t& info, ucontext_t& context) {
  if (step.running_at == 0 || info.si_code <= 0) return false;
  const greg_t* saved = context.uc_mcontext.gregs;
  const auto pc = static_cast<uintptr_t>(saved[REG_RIP]);
  const bool in_step =
      uses_stub() ? pc - step.running_at <= kStubSize : (saved[REG_EFL] & kTrapFlag) != 0;
  if (!in_step) return false;
  // The step has been reported already. A stub goes on to its own end.
  if (uses_stub() && debug_registers::is_hit(info)) return true;

  const os::Locked locked(watch_table.lock);
  // The instruction has met a second watched page, or another thread has closed the first.
  const uintptr_t address = info.si_signo == SIGSEGV ? address_of_fault(info) : 0;
  if (address != 0 && watch_table.covers(address)) return open(context, address);
  end_step(context);
  return info.si_signo == SIGTRAP;
}

void enable_for_thread(bool enabled) {
  if (key <= kNoKey) return;
  uint32_t rights = 0;
  asm volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
  rights = enabled ? rights | key_denial() : rights & ~key_denial();
  asm volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
}

}  // namespace sticky::access::trap
