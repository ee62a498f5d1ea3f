#include "report/ending.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "config/options.h"
#include "os/process.h"
#include "report/attempt.h"
#include "report/census.h"
#include "report/kernel_action.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): atexit itself is not in every shared libc
extern "C" int __cxa_atexit(void (*function)(void*), void* argument, void* module);

namespace sticky::report {
namespace {

using config::options;

constexpr int kSecondsForHandler = 4;
// Programs have little use for it, so it is seldom blocked or taken over.
constexpr int kDeadlineSignal = SIGXCPU;
constexpr int kNoTimer = -1;

// On Android the loader installs debuggerd's, which writes the tombstone.
struct SystemHandlers {
  KernelAction on_abort;
  KernelAction on_fault;
};
STICKY_SEALED os::Sealed<SystemHandlers> system_handlers{};

// Children of fork and vfork see these too, so they hold ids.
constinit int logging_process = 0;
constinit int dying_process = 0;
constinit int dying_thread = 0;
constinit int dying_signal = 0;

void exit_if_asked() {
  if (options.exit_code != config::kUnset) os::sys(SYS_exit_group, options.exit_code);
}

[[noreturn]] void die_now() {
  exit_if_asked();
  os::die_by(dying_signal);
}

void at_exit(void* /*unused*/) {
  const int process = os::process_id();
  if (load_relaxed(dying_process) == process) die_now();
  finish_census();
  if (load_relaxed(logging_process) != process || options.exit_code == config::kUnset) return;
#ifdef STICKY_LIBC_MUSL
  fflush(nullptr);
  exit_if_asked();
#else
  // These libcs go on with the remaining handlers, and flush streams without waiting for readers.
  exit(static_cast<int>(options.exit_code));
#endif
}

void call_handler(const KernelAction& action, int signal, siginfo_t* info, void* context) {
  if (action.handler <= kIgnore) return;
  if ((action.flags & SA_RESETHAND) != 0) KernelAction{}.install(signal);
  reinterpret_cast<void (*)(int, siginfo_t*, void*)>(action.handler)(signal, info, context);
}

// A timer that sends the process `signal` once it is set, or kNoTimer.
int create_timer(int signal) {
  sigevent event{};
  event.sigev_signo = signal;
  event.sigev_notify = SIGEV_SIGNAL;
  int timer = 0;
  return os::sys(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0 ? timer : kNoTimer;
}

bool set_timer(int timer, time_t seconds) {
  const itimerspec setting{.it_interval = {}, .it_value = {.tv_sec = seconds, .tv_nsec = 0}};
  return timer != kNoTimer && os::sys(SYS_timer_settime, timer, 0, &setting, 0) == 0;
}

// The first timer gives the usual status and a core file. The second cannot be blocked or caught.
bool set_deadline(const int (&timers)[2]) {
  void (*const on_deadline)(int) = [](int /*signal*/) { die_now(); };
  KernelAction action{.handler = reinterpret_cast<uintptr_t>(on_deadline)};
  return action.install(kDeadlineSignal) && set_timer(timers[0], kSecondsForHandler) &&
         set_timer(timers[1], kSecondsForHandler + 1);
}

// Handlers are called with the signal blocked, so one that raises it again still returns here.
void call_handlers(int signal, siginfo_t* info, void* context) {
  int timers[] = {kNoTimer, kNoTimer};
  if (options.crash_handlers) {
    attempt([&] {
      timers[0] = create_timer(kDeadlineSignal);
      timers[1] = create_timer(SIGKILL);
    });
  }
  end_attempts();
  KernelAction own;
  const bool wants_own = options.crash_handlers && own.read(signal);
  uint64_t mask = ~signal_bit(kDeadlineSignal) & ~signal_bit(SIGTRAP);
  for (const int other : kCrashSignals) mask &= other == signal ? UINT64_MAX : ~signal_bit(other);
  os::set_signal_mask(mask | signal_bit(kDeadlineSignal));

  const KernelAction& system =
      signal == SIGABRT ? system_handlers.on_abort : system_handlers.on_fault;
  call_handler(system, signal, info, context);
  if (wants_own && own.handler != system.handler && set_deadline(timers)) {
    os::set_signal_mask(mask);
    call_handler(own, signal, info, context);
  }
}

}  // namespace

void find_system_crash_handlers() {
#ifdef STICKY_LIBC_BIONIC
  (void)system_handlers.on_abort.read(SIGABRT);
  (void)system_handlers.on_fault.read(SIGSEGV);
#endif
}

void watch_exit() {
  if (options.exit_code != config::kUnset || options.crash_handlers || options.sample == 1 ||
      options.triage != config::Triage::off) {
    __cxa_atexit(at_exit, nullptr, nullptr);
  }
}

void note_logged_report() { store_relaxed(logging_process, os::process_id()); }

void end_process(const Fault& fault, int signal) {
  const bool has_handlers = options.crash_handlers || system_handlers.on_abort.handler > kIgnore;
  if (has_handlers && !is_in_crash_handler()) {
    dying_signal = signal;
    store_relaxed(dying_thread, os::thread_id());
    store_relaxed(dying_process, os::process_id());
    if (signal == SIGSEGV) {
      siginfo_t info{};
      info.si_signo = signal;
      info.si_code = SEGV_ACCERR;
      info.si_addr = pointer_to(fault.address);
      if (fault.signal_info != nullptr) info = *static_cast<const siginfo_t*>(fault.signal_info);
      call_handlers(signal, &info, const_cast<void*>(fault.context));
    } else {
      // A real signal, so that the handlers get a real context.
      void (*const on_abort)(int, siginfo_t*, void*) = [](int sent, siginfo_t* info,
                                                          void* context) {
        call_handlers(sent, info, context);
        die_now();
      };
      KernelAction action{.handler = reinterpret_cast<uintptr_t>(on_abort), .flags = SA_SIGINFO};
      if (action.install(signal)) os::sys(SYS_tgkill, dying_process, dying_thread, signal);
    }
  }
  exit_if_asked();
}

bool is_in_crash_handler() {
  const int thread = load_relaxed(dying_thread);
  return thread != 0 && thread == os::thread_id();
}

}  // namespace sticky::report
