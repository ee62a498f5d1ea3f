// Stack objects that the library makes for compiled code: those whose size is known only at run
// time, those that a policy names, and all under -fsticky=lifetime. They are chained to a Frame on
// the ordinary stack.
#include "config/options.h"
#include "isolate/isolate.h"
#include "os/random.h"
#include "report/report.h"
#include "runtime/compiled/chunk.h"
#include "runtime/compiled/slots.h"
#include "runtime/startup.h"

namespace sticky::runtime {
namespace {

using abi::StackSlot;

STICKY_TLS uint32_t last_serial;

// On MTE the tags part the slots, and guard bytes would only leave more of a slot unprotected.
bool has_guard_bytes() {
  return tag::roots.carrier != tag::Carrier::mte || tag::roots.repeated_guard_byte;
}

StackSlot& take_slot(unsigned size_class) {
  StackSlot*& first = __sticky_free_slots[size_class];
  if (STICKY_UNLIKELY(load_relaxed(first) == nullptr)) refill_slots(size_class);
  StackSlot& slot = *load_relaxed(first);
  store_relaxed(first, pointer_to<StackSlot>(load_relaxed(slot.link)));
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  return slot;
}

void* chain(abi::Frame& frame, StackSlot& slot) {
  if (frame.newest == nullptr) {
    // A random start keeps serials apart from the small numbers that stacks are full of.
    if (last_serial == 0) last_serial = static_cast<uint32_t>(os::random());
    frame.serial = ++last_serial;
  }
  slot.serial = static_cast<uint32_t>(frame.serial);
  slot.older = frame.newest;
  frame.newest = &slot;
  store_release(slot.link, address_of(&frame) | StackSlot::kInUse | StackSlot::kChained);
  return pointer_to(slot.pointer);
}

void fill_guard(uintptr_t start, uint8_t value) {
  const tag::Pattern bytes = tag::Pattern{} + (value * (UINT64_MAX / 255));
  static_assert(sizeof(bytes) == abi::kGuardSize);
  __builtin_memcpy(pointer_to(start), &bytes, sizeof(bytes));
}

unsigned class_of(size_t size, size_t alignment, bool has_guard) {
  if (size > abi::kMaxObjectSize) report_exhausted("a stack object of 4 GiB or more was asked for");
  return abi::class_for(size, alignment, has_guard);
}

// The bits that differ in the first word of a guard, which need not be aligned.
uint64_t changes_in_guard(uintptr_t start) {
  uint64_t word = 0;
  __builtin_memcpy(&word, pointer_to(start), sizeof(word));
  return word ^ abi::kGuardWord;
}

}  // namespace

extern "C" STICKY_EXPORT void* __sticky_alloca(abi::Frame& frame, size_t size, size_t alignment,
                                               const char* label, abi::Declaration declaration) {
  StackSlot& slot = take_slot(class_of(size, alignment, has_guard_bytes()));
  slot.label = label;
  slot.size = static_cast<uint32_t>(size);
  slot.declaration = declaration;
  if (has_guard_bytes()) fill_guard(slot.pointer + size, abi::kGuardByte);
  return chain(frame, slot);
}

// The same in a resting slot. The object is not in scope yet.
extern "C" STICKY_EXPORT StackSlot* __sticky_declare(abi::Frame& frame, size_t size,
                                                     size_t alignment, const char* label,
                                                     abi::Declaration declaration) {
  StackSlot& slot = take_rested_slot(class_of(size, alignment, true));
  slot.label = label;
  slot.declared_size = static_cast<uint32_t>(size);
  slot.declaration = declaration;
  fill_guard(slot.pointer + size, abi::kGuardByte);
  chain(frame, slot);
  return &slot;
}

extern "C" STICKY_EXPORT void __sticky_open(StackSlot& slot) { set_in_scope(slot, true); }

extern "C" STICKY_EXPORT void __sticky_close(StackSlot& slot) { set_in_scope(slot, false); }

extern "C" void sticky_run_refill(uintptr_t /*unused*/, uint64_t size_class) {
  refill_slots(size_class);
}

// The guard bytes behind an object that is ending are not as they were. The stack protector would
// have stopped the program in any mode.
extern "C" STICKY_COLD void sticky_run_damaged(const StackSlot& slot, uint64_t has_protector) {
  if (config::options.mode == config::Mode::off && has_protector == 0) return;
  report::Subject object = subject_in(slot);
  object.freed = object.returned = false;
  uintptr_t address = object.start + object.size;
  const uint64_t changes = changes_in_guard(address);
  if (changes != 0) address += std::countr_zero(changes) / 8;
  report::raise({.kind = report::Kind::stack_buffer_overflow,
                 .access = report::Access::write,
                 .address = address,
                 .subject = object,
                 .note = "its guard was found overwritten when the object ended"});
}

// `flags` are abi::IsolationFlag.
extern "C" STICKY_EXPORT void* __sticky_isolate(abi::Frame& frame, size_t size, size_t alignment,
                                                const isolate::Variable& variable, uint32_t flags) {
  ensure_started();
  config::Isolation how;
  if ((flags & abi::kDomainBackend) != 0) how.backend = config::Backend::domain;
  if ((flags & abi::kUnderflowPlacement) != 0) how.placement = config::Placement::underflow;
  StackSlot& slot = take_slot(abi::kIsolatedClass);
  slot.pointer = address_of(isolate::allocate_variable(size, alignment, how, variable));
  if (slot.pointer == 0) report_exhausted("there is no memory for an isolated stack object");
  return chain(frame, slot);
}

// Ends the objects made since frame.newest was `mark`.
extern "C" STICKY_EXPORT void __sticky_release(abi::Frame& frame, const StackSlot* mark) {
  while (frame.newest != nullptr && frame.newest != mark) {
    StackSlot& slot = *frame.newest;
    frame.newest = slot.older;
    const bool is_guarded =
        slot.rests || (slot.size_class != abi::kIsolatedClass && has_guard_bytes());
    const size_t size = slot.rests ? slot.declared_size : slot.size;
    if (is_guarded && changes_in_guard(slot.pointer + size) != 0) sticky_run_damaged(slot, 0);
    if (is_guarded && !slot.rests)
      fill_guard(slot.pointer + abi::clearing_offset(size, slot.size_class), 0);
    give_back(slot);
  }
}

// Follows setjmp in code built with a policy. The frames that a longjmp left lie just below the
// caller's stack pointer.
extern "C" STICKY_EXPORT void __sticky_landed() {
  release_isolated_below(address_of(__builtin_dwarf_cfa()));
}

}  // namespace sticky::runtime
