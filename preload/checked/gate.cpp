// Finds out where each gate leads, and which functions complete ours.
#include "gate.h"

#include <span>

#include "bounds.h"
#include "os/libc.h"
#include "os/loaded_file.h"
#include "os/syscall.h"
#include "runtime/startup.h"
#include "stand_ins.h"

namespace sticky::checked {

extern STICKY_HIDDEN const Gate first_gate[] __asm__("__start_sticky_gate_records");
extern STICKY_HIDDEN const Gate end_of_gates[] __asm__("__stop_sticky_gate_records");

// Both are zero until the search has ended, and then one of them is set.
struct Routing {
  bool all_ours;
  uintptr_t to_destinations;  // how far a gate's destination is stored from its record
};
STICKY_HIDDEN STICKY_SEALED os::Sealed<Routing> routing __asm__("sticky_gates"){};

namespace {

std::span<const Gate> gates() { return {first_gate, end_of_gates}; }

void*& destination_of(const Gate& gate, uintptr_t distance) {
  return *pointer_to<void*>(address_of(&gate) + distance);
}

// Before glibc 2.38, what stands in for a C23 call: it lacks only the prefix 0b.
void* older_form(std::string_view name) {
  if (!name.starts_with("__isoc23_")) return nullptr;
  os::Text<32> older;
  if (name.ends_with("scanf")) older << "__isoc99_";
  name.remove_prefix(sizeof "__isoc23_" - 1);
  older << name;
  return os::libc_symbol(older.c_str());
}

// Goes through the files in the order in which the loader searches them.
class Search {
 public:
  void visit(const os::LoadedFile& file) {
    const bool is_libc = file.address("abort") == libc_landmark_;
    for (const Gate& gate : gates()) {
      if (is_libc ? !gate.lacks_next() : !is_behind_us_ || gate.has_next()) continue;
      const Elf64_Sym* const symbol = file.find(gate.name().text, gate.name().hash);
      if (symbol == nullptr) continue;
      if (is_libc || completes_ours(file, gate)) {
        gate.next() = file.address(*symbol);
      } else if (!is_behind_libc_ || os::libc_symbol(gate.name().text) == nullptr) {
        give_way(gate, file.address(*symbol));
      }
    }
    is_behind_libc_ |= is_libc;
    is_behind_us_ |= file.is_ours() && !is_behind_libc_;
  }

  void finish() const {
    for (const Gate& gate : gates()) {
      if (gate.lacks_next()) gate.next() = older_form(gate.name().text);
    }
    if (distance_ != 0) os::seal_root(address_of(first_gate) + distance_, table_size());
    store_release(routing.to_destinations, distance_);
    store_release(routing.all_ours, distance_ == 0);
    if (keeps_quick_forms_) config::remove_libc_detour(config::Detour::libc_unknown);
  }

 private:
  static size_t table_size() { return align_up(gates().size_bytes(), os::page_size()); }

  // A preload stands in for libc's function, so it takes the same arguments. Before glibc 2.34,
  // libpthread does so too.
  [[nodiscard]] bool completes_ours(const os::LoadedFile& file, const Gate& gate) const {
    return !is_behind_libc_ && gate.name().completion == Completion::next &&
           (file.is_preload() || file.defines("_pthread_cleanup_push"));
  }

  void give_way(const Gate& gate, void* function) {
    if (distance_ == 0) {
      const uintptr_t table = os::map(table_size(), os::Protection::read_write);
      if (table == 0) os::give_up("there is no memory for the table of libc's functions");
      distance_ = table - address_of(first_gate);
      for (const Gate& each : gates()) destination_of(each, distance_) = each.own();
    }
    if (destination_of(gate, distance_) == gate.own()) destination_of(gate, distance_) = function;
    keeps_quick_forms_ &= !gate.name().has_quick_form;
  }

  const void* libc_landmark_ = os::libc_symbol("abort");
  bool is_behind_us_ = false;
  bool is_behind_libc_ = false;
  bool keeps_quick_forms_ = true;
  uintptr_t distance_ = 0;
};

bool search_has_ended() {
  return load_acquire(routing.all_ours) || load_acquire(routing.to_destinations) != 0;
}

// Only the first caller searches. No call waits for it, since it may be this very thread.
STICKY_NOINLINE void search_once() {
  static constinit bool begun = false;
  if (__atomic_exchange_n(&begun, true, __ATOMIC_RELAXED)) return;
  for (const Gate& gate : gates()) {
    if (gate.name().completion == Completion::libc) gate.next() = nullptr;  // it may be a stand-in
  }
  Search search;
  os::any_file([&](const os::LoadedFile& file) { return search.visit(file), false; });
  search.finish();
}

// Now and not at the first call, which may be in a signal handler or a sandbox.
__attribute__((constructor)) void start_libc_checks() {
  search_once();
  while (!search_has_ended()) os::sys(SYS_sched_yield);  // its results are about to be sealed
  runtime::ensure_started();
  if (!checks_are_on()) config::add_libc_detour(config::Detour::checks_off);
  if (config::options.strict()) config::add_libc_detour(config::Detour::readers);
}

// Another library's IFUNC resolver may make a call before the loader has relocated us.
bool is_relocated() {
  static constinit const volatile void* volatile self = &self;
  return self == &self;
}

}  // namespace

// Where a call goes that comes before the search has ended.
extern "C" STICKY_HIDDEN __attribute__((used)) void* sticky_route_early(const Gate& gate) {
  if (!is_relocated()) {
    for (const Gate& each : gates()) {
      if (each.name().completion == Completion::libc) each.next() = stand_in(each.name().hash);
    }
    return gate.own();
  }
  search_once();
  if (search_has_ended())
    return routing.all_ours ? gate.own() : destination_of(gate, routing.to_destinations);
  // The search itself makes basic calls, so those must not start another.
  if (gate.name().completion == Completion::libc) return stand_in(gate.name().hash);
  void* const hidden = os::hidden_symbol(gate.name().text);
  return hidden != nullptr ? hidden : gate.own();
}

}  // namespace sticky::checked

// Jumps to the destination of a gate. It keeps every register that may hold an argument.
asm(R"(
  .pushsection .text
  .p2align 4
  .globl sticky_route
  .hidden sticky_route
  .type sticky_route, %function
sticky_route:
  .cfi_startproc
)"
#if defined(__x86_64__)
    R"(
  mov sticky_gates+8(%rip), %r10
  test %r10, %r10
  jz 1f
  jmp *(%r10, %r11)
1:
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register rbp
  .irp r, ax, di, si, dx, cx, 8, 9
  push %r\r
  .endr
  sub $128, %rsp
  and $-16, %rsp
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movaps %xmm\n, 16 * \n(%rsp)
  .endr
  mov %r11, %rdi
  call sticky_route_early
  mov %rax, %r11
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movaps 16 * \n(%rsp), %xmm\n
  .endr
  lea -56(%rbp), %rsp
  .irp r, 9, 8, cx, dx, si, di, ax, bp
  pop %r\r
  .endr
  .cfi_def_cfa rsp, 8
  .cfi_restore rbp
  jmp *%r11
)"
#else
    R"(
  adrp x16, sticky_gates+8
  add x16, x16, :lo12:sticky_gates+8
  ldar x16, [x16]
  cbz x16, 1f
  ldr x16, [x16, x17]
  br x16
1:
  hint #25  // paciasp
  .cfi_negate_ra_state
  stp x29, x30, [sp, #-224]!
  .cfi_def_cfa_offset 224
  .cfi_offset x29, -224
  .cfi_offset x30, -216
  mov x29, sp
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  str x\n, [sp, #16 + 8 * \n]
  str q\n, [sp, #96 + 16 * \n]
  .endr
  str x8, [sp, #80]
  mov x0, x17
  bl sticky_route_early
  mov x16, x0
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  ldr x\n, [sp, #16 + 8 * \n]
  ldr q\n, [sp, #96 + 16 * \n]
  .endr
  ldr x8, [sp, #80]
  ldp x29, x30, [sp], #224
  .cfi_def_cfa_offset 0
  .cfi_restore x29
  .cfi_restore x30
  hint #29  // autiasp
  .cfi_negate_ra_state
  br x16
)"
#endif
    R"(
  .cfi_endproc
  .size sticky_route, . - sticky_route
  .popsection
)");
