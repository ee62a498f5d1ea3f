#include "runtime/compiled/frames.h"

#include "os/libc.h"
#include "os/random.h"
#include "report/report.h"
#include "runtime/compiled/chunk.h"
#include "runtime/compiled/modules.h"
#include "runtime/compiled/slots.h"

namespace sticky::runtime {
namespace {

using abi::Slot;

// So that a large buffer does not make each call slow.
constexpr size_t kMaxFilledBytes = 64 * kKiB;

STICKY_TLS uint32_t last_serial;

// On MTE the tags part the slots, and guard bytes would only leave more of a slot unprotected.
bool has_guard_bytes() {
  return tag::roots.carrier != tag::Carrier::mte || tag::roots.repeated_guard_byte;
}

Slot& take_slot(unsigned size_class) {
  Slot*& first = __sticky_free_slots[size_class];
  if (STICKY_UNLIKELY(load_relaxed(first) == nullptr)) refill_slots(size_class);
  Slot& slot = *load_relaxed(first);
  store_relaxed(first, pointer_to<Slot>(load_relaxed(slot.link)));
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  return slot;
}

void* chain(abi::Frame& frame, Slot& slot) {
  if (frame.newest == nullptr) {
    // A random start keeps serials apart from the small numbers that stacks are full of.
    if (last_serial == 0) last_serial = static_cast<uint32_t>(os::random());
    frame.serial = ++last_serial;
  }
  slot.serial = static_cast<uint32_t>(frame.serial);
  slot.older = frame.newest;
  frame.newest = &slot;
  store_release(slot.link, address_of(&frame) | Slot::kInUse | Slot::kChained);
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

void fill_object(const Slot& slot, uint8_t value) {
  os::set_bytes(pointer_to(slot.pointer), value,
                std::min<size_t>(slot.declared_size, kMaxFilledBytes));
}

// The bits that differ in the first word of a guard, which need not be aligned.
uint64_t changes_in_guard(uintptr_t start) {
  uint64_t word = 0;
  __builtin_memcpy(&word, pointer_to(start), sizeof(word));
  return word ^ abi::kGuardWord;
}

void check_guard(const Slot& slot, size_t size) {
  if (changes_in_guard(slot.pointer + size) != 0) report_damage(slot, false);
}

}  // namespace

void* allocate_in_frame(abi::Frame& frame, size_t size, size_t alignment, const char* label,
                        abi::Declaration declaration) {
  Slot& slot = take_slot(class_of(size, alignment, has_guard_bytes()));
  slot.label = label;
  slot.size = static_cast<uint32_t>(size);
  slot.declaration = declaration;
  if (has_guard_bytes()) fill_guard(slot.pointer + size, abi::kGuardByte);
  return chain(frame, slot);
}

Slot& declare_in_frame(abi::Frame& frame, size_t size, size_t alignment, const char* label,
                       abi::Declaration declaration) {
  Slot& slot = take_rested_slot(class_of(size, alignment, true));
  slot.label = label;
  slot.declared_size = static_cast<uint32_t>(size);
  slot.declaration = declaration;
  fill_guard(slot.pointer + size, abi::kGuardByte);
  chain(frame, slot);
  return slot;
}

void open_scope(Slot& slot) {
  if (slot.size == 0) fill_object(slot, 0);
  store_relaxed(slot.size, slot.declared_size);
}

void close_scope(Slot& slot) {
  if (slot.size != 0) fill_object(slot, abi::kGuardByte);
  store_relaxed(slot.size, 0);
}

// The stack protector would have stopped the program in any mode.
void report_damage(const Slot& slot, bool has_protector) {
  if (checks_are_off() && !has_protector) return;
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

void* isolate_in_frame(abi::Frame& frame, size_t size, size_t alignment,
                       const isolate::Variable& variable, uint32_t flags) {
  config::Isolation how;
  if ((flags & abi::kDomainBackend) != 0) how.backend = config::Backend::domain;
  if ((flags & abi::kUnderflowPlacement) != 0) how.placement = config::Placement::underflow;
  Slot& slot = take_slot(abi::kIsolatedClass);
  slot.pointer = address_of(isolate::allocate_variable(size, alignment, how, variable));
  if (slot.pointer == 0) report_exhausted("there is no memory for an isolated stack object");
  return chain(frame, slot);
}

void release_frame(abi::Frame& frame, const Slot* mark) {
  while (frame.newest != nullptr && frame.newest != mark) {
    Slot& slot = *frame.newest;
    frame.newest = slot.older;
    if (slot.rests) {
      check_guard(slot, slot.declared_size);
    } else if (slot.size_class != abi::kIsolatedClass && has_guard_bytes()) {
      check_guard(slot, slot.size);
      fill_guard(slot.pointer + abi::clearing_offset(slot.size, slot.size_class), 0);
    }
    give_back(slot);
  }
}

}  // namespace sticky::runtime
