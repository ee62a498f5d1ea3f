// What compiled code and the library know about each other. The plugin includes this too, for
// either target. A change that would break code already compiled needs a new kVersion.
//
// The library exports:
//   __sticky_free_slots   thread-local: the first free StackSlot of each size class
//   __sticky_refill       (size class) makes sure that there is one
//   __sticky_check        (pointer, check code) asks the metadata about an access
//   __sticky_permit       (pointer, check code) asks whether this compartment may make it
//   __sticky_measure      (pointer, Room*) sets the limit
//   __sticky_damaged      (StackSlot*, whether the function has a stack protector) reports its
//   guard
//   __sticky_alloca, __sticky_isolate, __sticky_declare, __sticky_open, __sticky_close,
//   __sticky_release, __sticky_landed: see preload/compiled/frames.cpp
//   __sticky_register, __sticky_unregister: see preload/compiled/modules.cpp
// The first five functions keep all general registers: see preload/compiled/thunks.cpp.
#pragma once

#include <algorithm>
#include <bit>

#include "tag/pattern.h"

namespace sticky::runtime::abi {

constexpr uint32_t kVersion = 1;

// An object file has one ELF note for each of these that it was built with, but for kLifetime. The
// feature is the note's type, and kVersion its contents.
enum Feature : uint32_t {
  kStack = 1,
  kBounds = 2,
  kTags = 4,
  kAccess = 8,
  kTemporal = 16,
  kLifetime = 32,
  kFuzzer = 64,  // a note only: the file defines LLVMFuzzerTestOneInput
};
constexpr char kNoteOwner[] = "stickymalloc";

// At least so many guard bytes lie between any two objects.
constexpr uint64_t kGuardSize = 16;
constexpr uint8_t kGuardByte = tag::kRepeatedGuardByte;
constexpr uint64_t kGuardWord = kGuardByte * (UINT64_MAX / 255);

// A check code is the size of the access, shifted, plus flags.
constexpr unsigned kCheckSizeShift = 2;
constexpr uint64_t kCheckWrite = 1;
constexpr uint64_t kCheckShadow = 2;  // it was the shadow that did not match

// What a loop has learnt of the object that a pointer points into.
struct Room {
  static constexpr int64_t kReach = 64;

  uint64_t limit;   // kReach bytes are the object's at any distance from the pointer below this
  uint64_t checks;  // that the loop has made since it last knew nothing
};

// A variable's name and place. The label is its name and its file, each ending in a zero byte.
// The numbers are kept apart from it, so that a lookup never reads a module that may be gone.
struct Declaration {
  static constexpr uint32_t kMaxNameLength = 255;
  static constexpr uint32_t kMaxLine = (1U << 24) - 1;

  uint32_t name_length : 8;
  uint32_t line : 24;
};

// --- The stack ---

// Class 0 has no memory of its own: its slots hold isolated objects.
constexpr unsigned kIsolatedClass = 0;
constexpr unsigned kClassCount = 30;
constexpr uint64_t slot_size(unsigned size_class) { return uint64_t{8} << size_class; }
constexpr uint64_t kMaxObjectSize = slot_size(kClassCount - 1) - kGuardSize;
constexpr uint64_t kMaxAlignment = 64 * kKiB;

constexpr unsigned class_for(uint64_t size, uint64_t alignment, bool has_guard) {
  const uint64_t needed = std::max<uint64_t>(size, 1) + (has_guard ? kGuardSize : 0);
  return std::bit_width(std::max({needed, alignment, slot_size(1)}) - 1) - 3;
}

// The guard bytes behind an object are cleared when it goes, or the next object in the slot would
// take the slow path. This is where to write kGuardSize zeroes, so that the slot's own guard stays.
constexpr uint64_t clearing_offset(uint64_t size, unsigned size_class) {
  return std::min(size, slot_size(size_class) - (2 * kGuardSize));
}

// Slots are taken from and put back on the front of a list. Unlike a stack pointer, that stays
// right when a thread switches between coroutines.
//
// While a slot is in use, its link is the address of a witness on the ordinary stack, plus kInUse.
// The witness holds the slot's own address. A slot whose witness has been overwritten was left by
// longjmp or an exception, and the library takes it back.
struct StackSlot {
  static constexpr uintptr_t kInUse = 1;
  static constexpr uintptr_t kChained = 2;  // the witness is a Frame, and holds `serial`

  uintptr_t pointer;  // to its memory, with the tag that the plan gives that address
  uintptr_t link;     // the next free slot, unless in use
  const char* label;
  uint32_t size;
  Declaration declaration;
  // The rest is for the library alone.
  StackSlot* older;
  uint32_t serial;
  uint32_t declared_size;  // of a resting slot's object, whose `size` is 0 while it is out of scope
  uint8_t size_class;
  bool rests;  // see slots.h
};

// The objects that the library has made for one call of a function. It starts with newest null.
struct Frame {
  uint64_t serial;
  StackSlot* newest;
};

// How a policy wants an object isolated.
enum IsolationFlag : uint32_t { kDomainBackend = 1, kUnderflowPlacement = 2 };

// --- Globals ---

// One entry of the section kGlobalsSection. Addresses count from the entry, to need no relocation.
struct Global {
  int64_t start;
  int64_t label;  // 0 if there is none
  uint64_t size;
  uint32_t before;  // how many bytes of guard lie on either side
  uint32_t after;
  Declaration declaration;
  uint32_t flags;
};
enum GlobalFlag : uint32_t {
  kNeedsGuardBytes = 1,  // it is in .bss, so the library writes them
  kGuardPages = 2,       // the whole pages of its guards are to be made inaccessible
};
constexpr char kGlobalsSection[] = "sticky_globals";

// Each program and shared library has one, which __sticky_register fills in. Until then, and
// outside `alias`, every pointer is given the one shadow byte that `shadow` points to.
struct ModuleState {
  uint64_t shadow_mask;
  const uint8_t* shadow;
  uint64_t window;        // the bits above the tag that heap pointers have
  uint64_t check_copies;  // not 0 if memcpy and memset do not check for themselves
  void* globals;          // the library's own
};
constexpr unsigned kWindowShift = tag::kAliasTagShift + 4;

}  // namespace sticky::runtime::abi
