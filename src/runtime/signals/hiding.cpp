#include "runtime/signals/hiding.h"

#include <array>
#include <utility>

#include "os/process.h"
#include "os/random.h"
#include "os/sealed.h"
#include "report/kernel_action.h"
#include "runtime/signals/faults.h"
#include "runtime/signals/late_faults.h"
#include "runtime/signals/signals.h"

namespace sticky::runtime {
namespace {

using report::kDefault;
using report::KernelAction;
using report::kIgnore;
using report::mask_on_return;
using report::signal_bit;
using Handler = void (*)(int, siginfo_t*, void*);

#if defined(__aarch64__)
constexpr uint32_t kExposeTagBits = 0x800;
#else
constexpr uint32_t kExposeTagBits = 0;
#endif
// The flags in which the kernel's action may differ from the program's. SA_RESETHAND is taken
// away, since the kernel would remove our handler with it. The others are added.
constexpr uint32_t kChangeable[] = {SA_RESETHAND, SA_SIGINFO, SA_ONSTACK,
                                    SA_RESTART,   SA_NODEFER, kExposeTagBits};
constexpr unsigned kFlagBits = 8;
// A program with more distinct handlers than this gets the rest installed as they are.
constexpr size_t kEntryCount = 64;

// For each entry point in use, a handler and the flags that were changed, under a secret so that a
// stray write cannot aim it.
constinit uint64_t records[kEntryCount] = {};
constinit uint64_t hidden_signals = 0;
constinit int holds = 0;
constinit bool ever_ignored = false;
constinit bool watching = false;
constinit bool crashing = false;

struct Secret {
  uint64_t value;
};
STICKY_SEALED os::Sealed<Secret> secret{};

uint64_t pack(Disposition changes) {
  uint64_t record = changes.handler << kFlagBits;
  for (size_t i = 0; i < std::size(kChangeable); i++) {
    if ((changes.flags & kChangeable[i]) != 0) record |= uint64_t{1} << i;
  }
  return record ^ secret.value;
}

Disposition changes_of(size_t entry) {
  const uint64_t record = load_acquire(records[entry]) ^ secret.value;
  Disposition changes{.handler = record >> kFlagBits, .flags = 0};
  for (size_t i = 0; i < std::size(kChangeable); i++) {
    if (((record >> i) & 1) != 0) changes.flags |= kChangeable[i];
  }
  return changes;
}

// With `reset`, the program's handler becomes SIG_DFL.
bool reinstall(int signal, bool reset) {
  KernelAction kernel;
  if (!kernel.read(signal)) return false;
  Disposition action = reveal({kernel.handler, static_cast<uint32_t>(kernel.flags)});
  if (reset) action.handler = kDefault;
  action = hide(action);
  if (action.handler == kernel.handler) return true;
  kernel.handler = action.handler;
  kernel.flags = action.flags;
  return kernel.install(signal);
}

void take_default_action(int signal, const siginfo_t* info, void* context) {
  if (info == nullptr || context == nullptr) os::die_by(signal);
  if (is_precise_fault(*info)) {
    // The kernel kills a thread that faults with the signal blocked. This way the fault is the
    // original, and no system call is made that a sandbox might refuse.
    mask_on_return(context) |= signal_bit(signal);
  } else {
    die_on_return(signal, context);
  }
}

// `info` is null when a handler that got an entry point by a raw system call chains to it so.
STICKY_SIGNAL_HANDLER STICKY_NOINLINE void dispatch(int signal, siginfo_t* info, void* context,
                                                    size_t entry) {
  if (info != nullptr && context != nullptr && handle_own_signal(signal, info, context)) return;
  const Disposition changes = changes_of(entry);
  const bool was_sent = info == nullptr || info->si_code <= 0;
  if (changes.handler == kIgnore && was_sent) return;
  if (changes.handler <= kIgnore) return take_default_action(signal, info, context);

  if ((changes.flags & SA_NODEFER) != 0) {
    const uint64_t own_bit = signal_bit(signal);
    os::sys(SYS_rt_sigprocmask, SIG_BLOCK, &own_bit, 0, sizeof own_bit);
  }
  if ((changes.flags & SA_RESETHAND) != 0) {
    reinstall(signal, true);
    if (signal == SIGSEGV) store_relaxed(crashing, true);
  }
  if ((changes.flags & kExposeTagBits) != 0 && !was_sent) {
    info->si_addr = pointer_to(address_of(info->si_addr) & (UINTPTR_MAX >> 8));
  }
  reinterpret_cast<Handler>(changes.handler)(signal, info, context);
}

template <size_t Entry>
void entry_point(int signal, siginfo_t* info, void* context) {
  dispatch(signal, info, context, Entry);
}

template <size_t... Entries>
constexpr std::array<Handler, kEntryCount> list_entry_points(std::index_sequence<Entries...>) {
  return {&entry_point<Entries>...};
}
constexpr auto kEntryPoints = list_entry_points(std::make_index_sequence<kEntryCount>());

uintptr_t address_of_entry(size_t entry) {
  return reinterpret_cast<uintptr_t>(kEntryPoints[entry]);
}

bool start_hiding(int signal) {
  __atomic_fetch_or(&hidden_signals, signal_bit(signal), __ATOMIC_SEQ_CST);
  return adopt(signal);
}

}  // namespace

bool is_hidden(int signal) {
  return (signal == SIGSEGV || signal == SIGBUS || signal == SIGTRAP) &&
         (load_relaxed(hidden_signals) & signal_bit(signal)) != 0;
}

Disposition hide(Disposition wanted) {
  wanted = reveal(wanted);
  if (wanted.handler == kIgnore) {
    __atomic_store_n(&ever_ignored, true, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&holds, __ATOMIC_SEQ_CST) == 0) return wanted;
  }
  if ((wanted.handler >> (64 - kFlagBits)) != 0) return wanted;
  uint32_t flags = (wanted.flags | SA_SIGINFO | kExposeTagBits) & ~SA_RESETHAND;
  if (wanted.handler <= kIgnore) flags |= SA_ONSTACK | SA_RESTART;
  // The handler of another signal may interrupt ours, and touch a watched page.
  if (load_relaxed(watching)) flags |= SA_NODEFER;

  const uint64_t record = pack({wanted.handler, flags ^ wanted.flags});
  for (size_t entry = 0; entry < kEntryCount; entry++) {
    uint64_t present = 0;
    if (__atomic_compare_exchange_n(&records[entry], &present, record, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE) ||
        present == record) {
      return {address_of_entry(entry), flags};
    }
  }
  return wanted;
}

Disposition reveal(Disposition installed) {
  for (size_t entry = 0; entry < kEntryCount; entry++) {
    if (address_of_entry(entry) != installed.handler) continue;
    const Disposition changes = changes_of(entry);
    return {changes.handler, (installed.flags & ~changes.flags) | (changes.flags & SA_RESETHAND)};
  }
  return installed;
}

bool adopt(int signal) { return reinstall(signal, false); }

void die_on_return(int signal, void* context) {
  mask_on_return(context) = ~signal_bit(signal);
  const uint64_t all = UINT64_MAX;
  os::sys(SYS_rt_sigprocmask, SIG_SETMASK, &all, 0, sizeof all);
  // Process 1 of a namespace would ignore the signal.
  const int process = os::process_id();
  if (process == 1 || !KernelAction{}.install(signal) ||
      os::sys(SYS_tgkill, process, os::thread_id(), signal) != 0) {
    os::die_by(signal);
  }
}

void install_fault_handler() {
  secret.value = os::random();
  start_hiding(SIGSEGV);
  start_hiding(SIGBUS);
  expect_late_faults();
}

bool is_crashing() { return load_relaxed(crashing); }

void hold_fault_handler() {
  __atomic_add_fetch(&holds, 1, __ATOMIC_SEQ_CST);
  if (__atomic_load_n(&ever_ignored, __ATOMIC_SEQ_CST)) adopt(SIGSEGV);
}

void release_fault_handler() {
  if (__atomic_sub_fetch(&holds, 1, __ATOMIC_SEQ_CST) == 0 && load_relaxed(ever_ignored)) {
    adopt(SIGSEGV);
  }
}

bool install_trap_handler() {
  static constinit bool installed = false;
  if (load_acquire(installed)) return true;
  store_relaxed(watching, true);
  hold_fault_handler();
  if (!adopt(SIGSEGV)) return false;
#if defined(__x86_64__)
  if (!start_hiding(SIGTRAP)) return false;
#endif
  store_release(installed, true);
  return true;
}

}  // namespace sticky::runtime
