// Finds out where each gate leads, and which functions complete ours.
#include "gate.h"

#include <dlfcn.h>

#include <span>

#include "bounds.h"
#include "os/libc.h"
#include "os/process.h"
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

// Collects what other modules than libc define, in the order in which the loader searches them.
class Search {
 public:
  // A preload stands in for libc's function, so it takes the same arguments and can complete ours.
  void add(const Gate& gate, void* function, bool is_preload) {
    const Completion completion = gate.name().completion;
    if (completion == Completion::next && gate.next() != nullptr) return;
    if (distance_ != 0 && destination_of(gate, distance_) != gate.own()) return;
    if (is_preload && completion == Completion::next) {
      gate.next() = function;
      return;
    }
    if (distance_ == 0) map_destinations();
    destination_of(gate, distance_) = function;
    keeps_quick_forms_ &= !gate.name().has_quick_form;
  }

  void finish() const {
    const uintptr_t table = address_of(first_gate) + distance_;
    if (distance_ != 0) (void)os::protect(table, table_size(), os::Protection::read);
    store_release(routing.to_destinations, distance_);
    store_release(routing.all_ours, distance_ == 0);
    routing.seal();
    if (keeps_quick_forms_) config::remove_libc_detour(config::Detour::libc_unknown);
  }

 private:
  static size_t table_size() { return align_up(gates().size_bytes(), os::page_size()); }

  void map_destinations() {
    const uintptr_t table = os::map(table_size(), os::Protection::read_write);
    if (table == 0) os::give_up("there is no memory for the table of libc's functions");
    distance_ = table - address_of(first_gate);
    for (const Gate& gate : gates()) destination_of(gate, distance_) = gate.own();
  }

  uintptr_t distance_ = 0;
  bool keeps_quick_forms_ = true;
};

std::string_view file_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path;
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

#ifdef STICKY_LIBC_GLIBC

// No module in front has asked for a preload. Before 2.34, libpthread wraps libc's calls like one.
bool is_preload(const link_map& module) {
  if (file_name(module.l_name) == "libpthread.so.0") return true;
  for (const link_map* user = os::first_module(); user != &module; user = user->l_next) {
    const os::SymbolTable table(*user);
    for (const Elf64_Dyn* entry = user->l_ld; entry != nullptr && entry->d_tag != DT_NULL;
         entry++) {
      if (entry->d_tag != DT_NEEDED) continue;
      const char* const needed = table.name({.st_name = static_cast<uint32_t>(entry->d_un.d_val)});
      if (file_name(needed) == file_name(module.l_name)) return false;
    }
  }
  return true;
}

void search_modules(Search& search) {
  const auto find = [](const os::SymbolTable& table, const Gate& gate) {
    const Elf64_Sym* const symbol = table.find(gate.name().text, gate.name().hash);
    return symbol != nullptr ? table.address(*symbol) : nullptr;
  };
  const os::SymbolTable libc(*os::libc_module());
  const link_map* module = os::own_module_before_libc();
  for (bool is_behind_libc = false; module != nullptr && (module = module->l_next) != nullptr;) {
    is_behind_libc |= module == os::libc_module();
    if (module == os::libc_module()) continue;
    const os::SymbolTable table(*module);
    std::optional<bool> preloaded;
    for (const Gate& gate : gates()) {
      void* const function = find(table, gate);
      if (function == nullptr || (is_behind_libc && find(libc, gate) != nullptr)) continue;
      if (!preloaded) preloaded = !is_behind_libc && is_preload(*module);
      search.add(gate, function, *preloaded);
    }
  }
  for (const Gate& gate : gates()) {
    if (gate.name().completion == Completion::other_name || gate.next() != nullptr) continue;
    void* const function = find(libc, gate);
    gate.next() = function != nullptr ? function : older_form(gate.name().text);
  }
}

#else

void search_modules(Search& search) {
  const char* const preloads = os::environment("LD_PRELOAD");
  for (const Gate& gate : gates()) {
    void* const first = os::hidden_symbol(gate.name().text);
    void* const libc = os::libc_symbol(gate.name().text);
    if (Dl_info module{}; first != libc && dladdr(first, &module) != 0) {
      search.add(gate, first,
                 preloads != nullptr && std::string_view(preloads).find(
                                            file_name(module.dli_fname)) != std::string_view::npos);
    }
    if (gate.name().completion == Completion::other_name || gate.next() != nullptr) continue;
    gate.next() = libc != nullptr ? libc : older_form(gate.name().text);
  }
}

#endif

// Only the first caller searches. Nobody waits for it, since it may be this very thread.
STICKY_NOINLINE void search_once() {
  static constinit bool begun = false;
  if (__atomic_exchange_n(&begun, true, __ATOMIC_RELAXED)) return;
  for (const Gate& gate : gates()) {
    if (gate.name().completion == Completion::libc) gate.next() = nullptr;  // it may be a stand-in
  }
  Search search;
  search_modules(search);
  search.finish();
}

// Now and not at the first call, which may be in a signal handler or a sandbox.
__attribute__((constructor)) void start_libc_checks() {
  search_once();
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
  if (load_acquire(routing.all_ours)) return gate.own();
  if (const uintptr_t distance = load_acquire(routing.to_destinations))
    return destination_of(gate, distance);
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
