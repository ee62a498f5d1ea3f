// Every checked name enters through a gate: a few instructions that lead on to our function, or to
// a library's own function of that name. Such a function may take any arguments, as K&R's getline
// does, so a gate leaves all registers and the stack as they are.
#pragma once

#include "config/libc_checks.h"
#include "os/sealed.h"
#include "os/symbol_table.h"

namespace sticky::checked {

// The function that does the work once ours has made its checks.
enum class Completion : uint8_t {
  other_name,  // one of another name, as vprintf is for printf
  next,        // the next of the same name: that of a preload that follows us, or else libc's
  libc,        // libc's own. The checks themselves need these at any time, so each has a stand-in
};

struct CallName {
  consteval CallName(const char* name, Completion how, bool quick)
      : hash(os::gnu_hash_of(name)), completion(how), has_quick_form(quick) {
    for (size_t i = 0; name[i] != '\0'; i++) text[i] = name[i];
  }

  uint32_t hash;
  Completion completion;
  bool has_quick_form;  // which passes the gate by, unless Detour::libc_unknown is set
  char text[26] = {};
};

// What the linker collects for each gate. Addresses count from the record, to need no relocation.
struct alignas(16) Gate {
  [[nodiscard]] const CallName& name() const { return *at<const CallName>(name_offset); }
  [[nodiscard]] void* own() const { return at<void>(own_offset); }
  // Completion::other_name has no such pointer, and its offset is 0.
  [[nodiscard]] void*& next() const { return *at<void*>(next_offset); }
  [[nodiscard]] bool has_next() const { return next_offset != 0 && next() != nullptr; }
  [[nodiscard]] bool lacks_next() const { return next_offset != 0 && next() == nullptr; }

  template <typename T>
  [[nodiscard]] T* at(int32_t offset) const {
    return pointer_to<T>(address_of(this) + offset);
  }

  int32_t name_offset;
  int32_t own_offset;
  int32_t next_offset;
};

}  // namespace sticky::checked

// STICKY_GATE_CODE: unless all names are known to be ours, a gate hands its record to sticky_route.
// STICKY_SHORTCUT: a reader's gate first goes straight on to `next`, unless config::libc_detours
// has libc_unknown or readers. A compiler would use the registers of further arguments for that.
static_assert(static_cast<int>(sticky::config::Detour::libc_unknown) == 1 &&
              static_cast<int>(sticky::config::Detour::readers) == 4);
#define STICKY_DETOURS "_ZN6sticky6config12libc_detoursE"
// clang-format off
#if defined(__x86_64__)
#define STICKY_LANDING_PAD "endbr64\n"
#define STICKY_SHORTCUT(next) "testb $5, " STICKY_DETOURS "(%rip); jnz 3f; jmp *" next "(%rip); 3:\n"
#define STICKY_GATE_CODE(own) \
  "cmpb $0, sticky_gates(%rip); jne " own "; lea 1f(%rip), %r11; jmp sticky_route\n"
#else
#define STICKY_LANDING_PAD "hint #34\n"  // bti c
#define STICKY_LOAD_FLAGS(place) "adrp x16, " place "; add x16, x16, :lo12:" place "; ldarb w16, [x16]\n"
#define STICKY_SHORTCUT(next) \
  STICKY_LOAD_FLAGS(STICKY_DETOURS) "tbnz w16, #0, 3f; tbnz w16, #2, 3f\n" \
  "adrp x16, " next "; ldr x16, [x16, :lo12:" next "]; br x16; 3:\n"
#define STICKY_GATE_CODE(own) \
  STICKY_LOAD_FLAGS("sticky_gates") "cbz w16, 2f; b " own "\n" \
  "2: adrp x17, 1f; add x17, x17, :lo12:1f; b sticky_route\n"
#endif

// Defines the function `label` as the gate of `name`. `next` is a symbol, or 1b for none.
#define STICKY_GATE(label, name, shortcut, next, ...)                                              \
  [[gnu::used]] constexpr CallName kName_##name __asm__("sticky_name_" #name){#name, __VA_ARGS__}; \
  asm(".pushsection .text; .p2align 4; .globl " label "; .type " label ", %function\n"             \
      label ": .cfi_startproc\n" STICKY_LANDING_PAD shortcut STICKY_GATE_CODE("checked_" #name)    \
      ".cfi_endproc; .size " label ", . - " label "; .popsection\n"                                \
      ".pushsection sticky_gate_records, \"a\"; .p2align 4\n"                                      \
      "1: .long sticky_name_" #name " - 1b, checked_" #name " - 1b, " next " - 1b, 0\n"            \
      ".popsection");
// clang-format on
