// Watched granules get a tag that the program's pointers lack. They keep it while a stub runs the
// faulting instruction unchecked, so no other thread's access is missed.
#include <utility>

#include "access/decode_arm64.h"
#include "access/spare_tag.h"
#include "access/stubs_arm64.h"
#include "access/trap.h"
#include "access/watch_table.h"
#include "heap/lookup.h"
#include "tag/carrier.h"
#include "tag/mte.h"

namespace sticky::access::trap {
namespace {

constexpr int kTagFault = 9;  // SEGV_MTESERR
constexpr uint64_t kChecksOffBit = uint64_t{1} << 25;

struct Step {
  Range stub;  // empty while there is no step
  uintptr_t original_pc;
  uint64_t signal_mask;
};
STICKY_TLS Step step;

// The CPU ignores the four bits above the tag, and a fault need not keep them.
uintptr_t plain(uintptr_t pointer) { return pointer & (UINT64_MAX >> 4); }

// The kernel's sve_context, which is followed by 32 vectors and then the predicates.
void find_predicates(const ucontext_t& context, arm64::Registers& registers) {
  constexpr uint32_t kSveMagic = 0x53564501;
  struct Record {
    uint32_t magic;
    uint32_t size;
    uint16_t vector_size;
    uint16_t unused[3];
  };
  for (const auto* record = reinterpret_cast<const Record*>(context.uc_mcontext.__reserved);
       record->magic != 0; record = pointer_to<Record>(address_of(record) + record->size)) {
    if (record->magic != kSveMagic || record->size == sizeof(Record)) continue;
    registers.vector_size = record->vector_size;
    registers.predicates =
        pointer_to<uint8_t>(address_of(record + 1) + (32 * registers.vector_size));
  }
}

size_t zva_block() {
  uint64_t id = 0;
  asm("mrs %0, dczid_el0" : "=r"(id));
  return size_t{4} << (id & 15);
}

arm64::Registers registers_of(const ucontext_t& context) {
  arm64::Registers registers{};
  for (size_t i = 0; i < 31; ++i) registers.x[i] = context.uc_mcontext.regs[i];
  registers.x[31] = context.uc_mcontext.sp;
  registers.zva_block = zva_block();
  find_predicates(context, registers);
  return registers;
}

// The stub runs unchecked, so the granules that the access has beside watched ones are checked
// here. On another page they may be unmapped, which the stub finds out, or untagged.
uintptr_t find_mismatch(Range range, uintptr_t fault) {
  const os::Locked locked(watch_table.lock);
  range = range.within(Range{fault, fault + 1}.widened_to(os::page_size()));
  for (uintptr_t at = range.start; at < range.end; at = align_up(at + 1, tag::kGranule))
    if (!watch_table.covers(at) && tag::mte::load_tag(at) != tag::tag_of(at)) return at;
  return 0;
}

// What is left of a bulk operation. It will run unchecked, so its ends are compared with the
// objects'.
uintptr_t find_bulk_touches(arm64::BulkOperation operation, const ucontext_t& context,
                            Touches& touches) {
  arm64::Registers registers = registers_of(context);
  operation.rewind(registers, context.uc_mcontext.pstate);
  const size_t size = std::min<uint64_t>(registers.x[operation.size], INT64_MAX);
  const auto at = [&](unsigned number) {
    return Range{plain(registers.x[number]), plain(registers.x[number]) + size};
  };
  if (operation.copies) touches.each[0] = {at(operation.from), false};
  touches.each[1] = {at(operation.to), true};
  for (const auto& [range, is_write] : touches.each) {
    const size_t room = range.empty() ? heap::kNotOurs : heap::remaining(range.start);
    if (room == heap::kNotOurs) continue;
    const uintptr_t end = room != 0 ? align_up(range.start + room, tag::kGranule) : range.start;
    if (end < range.end) return end;
  }
  return 0;
}

// A stub starts with the prologue, as the kernel too would restart the operation.
void rewind_bulk(arm64::BulkOperation operation, ucontext_t& context) {
  arm64::Registers registers = registers_of(context);
  operation.rewind(registers, context.uc_mcontext.pstate);
  for (size_t i = 0; i < 31; ++i) context.uc_mcontext.regs[i] = registers.x[i];
  context.uc_mcontext.pc -= operation.stage * sizeof(uint32_t);
}

// Returns the address of a byte that the instruction could not have touched without a watch, or 0.
uintptr_t find_plain_touch(const uint32_t* code, uintptr_t address, const ucontext_t& context,
                           Touch& touch) {
  touch = arm64::decode(*code, registers_of(context));
  touch.range = {plain(touch.range.start), plain(touch.range.end)};
  // The fault says whether the decoding is right, though it may name any byte of a granule.
  if (touch.range.empty() || !touch.range.widened_to(tag::kGranule).holds(address))
    touch.range = {address, address + 1};
  if (arm64::sequence_length(code) > 1) touch.is_write = true;
  return find_mismatch(touch.range, address);
}

}  // namespace

bool is_supported() { return tag::roots.carrier == tag::Carrier::mte && tag::roots.synchronous; }

size_t unit() { return tag::kGranule; }

bool arm(Range range, const heap::Object& object) {
  const unsigned own = tag::tag_of(range.start);
  const uintptr_t start = tag::untagged(range.start);
  const Range pages = Range{start, start + range.size()}.widened_to(os::page_size());
  // An untagged object's pages may never have been able to hold tags.
  if (own == 0 && !os::protect(pages.start, pages.size(), os::Protection::tagged)) return false;
  tag::mte::store_tags(tag::with_tag(start, spare_tag_in_domain(object.domain, own, 0)),
                       range.size());
  return true;
}

void disarm(Range range) { tag::mte::store_tags(range.start, range.size()); }

uintptr_t address_of_fault(const siginfo_t& info) {
  return info.si_code == kTagFault ? plain(address_of(info.si_addr)) : 0;
}

// DC ZVA names the address in its register, whichever granule of the block has the wrong tag.
Range units_of_fault(uintptr_t address, const ucontext_t& context) {
  const bool whole_block = arm64::zeroes_block(*pointer_to<uint32_t>(context.uc_mcontext.pc));
  return Range{address, address + 1}.widened_to(whole_block ? zva_block() : tag::kGranule);
}

bool find_touches(siginfo_t& info, const ucontext_t& context, Touches& touches) {
  const auto* code = pointer_to<uint32_t>(context.uc_mcontext.pc);
  const uintptr_t mismatch =
      arm64::BulkOperation::is(*code)
          ? find_bulk_touches(arm64::BulkOperation(*code), context, touches)
          : find_plain_touch(code, address_of_fault(info), context, touches.each[0]);
  if (mismatch != 0) info.si_addr = pointer_to(mismatch);
  return mismatch == 0;
}

Range touched_before(const ucontext_t& /*context*/, Range piece, uintptr_t& /*pc*/) {
  return piece;  // no debug register is used here
}

bool begin_step(ucontext_t& context, uintptr_t /*address*/) {
  const uint32_t instruction = *pointer_to<uint32_t>(context.uc_mcontext.pc);
  if (arm64::BulkOperation::is(instruction))
    rewind_bulk(arm64::BulkOperation(instruction), context);
  const Range stub = arm64::stub_for(pointer_to<uint32_t>(context.uc_mcontext.pc));
  if (stub.empty()) return false;
  step = {stub, context.uc_mcontext.pc,
          std::exchange(report::mask_on_return(&context), kQuietMask)};
  context.uc_mcontext.pc = stub.start;
  // The instruction may have been the target of a branch, which the stub must not seem to be.
  constexpr uint64_t kBranchType = 3 << 10;
  context.uc_mcontext.pstate &= ~kBranchType;
  return true;
}

bool continue_step(const siginfo_t& info, ucontext_t& context) {
  const uintptr_t pc = context.uc_mcontext.pc;
  if (info.si_code <= 0 || !step.stub.holds(pc)) return false;
  if (address_of(info.si_addr) == pc) {
    const os::Locked locked(watch_table.lock);  // whoever holds it is adding a stub beside this one
    return true;
  }

  int32_t offset = 0;
  const bool finished = arm64::is_exit(pc, offset);
  // Any other fault is the instruction's own, and is shown where the program has it.
  context.uc_mcontext.pc =
      step.original_pc + (finished ? offset : arm64::original_offset(step.stub, pc));
  context.uc_mcontext.pstate &= ~kChecksOffBit;
  report::mask_on_return(&context) = step.signal_mask;
  step.stub = {};
  return finished;
}

void enable_for_thread(bool enabled) {
  enabled ? tag::mte::resume_checks() : tag::mte::suspend_checks();
}

}  // namespace sticky::access::trap
