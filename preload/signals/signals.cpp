// sigaction and its kin, which keep our handlers in place and out of the program's sight.
#include <cerrno>
#include <csignal>

#include "os/libc.h"
#include "runtime/signals/hiding.h"
#include "runtime/signals/late_faults.h"

namespace sticky {
namespace {

using Handler = void (*)(int);
using Sigaction = struct sigaction;

enum Call : uint8_t { set_action, set_bsd, set_sysv, set_or_hold, ignore, set_mask, kCallCount };
constexpr const char* kNames[kCallCount] = {"sigaction", "signal",    "sysv_signal",
                                            "sigset",    "sigignore", "sigprocmask"};

struct NextCalls {
  void* functions[kCallCount];
};
constinit os::Sealed<NextCalls> next_calls{};
constinit bool claimed = false;
constinit bool filled = false;

// These calls are made in signal handlers and after vfork, so none waits for another.
template <typename Function>
Function next(Call call) {
  if (!load_acquire(filled)) {
    if (__atomic_exchange_n(&claimed, true, __ATOMIC_RELAXED)) {
      void* function = nullptr;
      os::next_libc_symbols({&kNames[call], 1}, &function);
      return reinterpret_cast<Function>(function);
    }
    os::next_libc_symbols(kNames, next_calls.functions);
    next_calls.seal();
    store_release(filled, true);
  }
  return reinterpret_cast<Function>(next_calls.functions[call]);
}

void convert(Sigaction& action, runtime::Action (*change)(runtime::Action)) {
  const runtime::Action result = change(
      {reinterpret_cast<uintptr_t>(action.sa_handler), static_cast<uint32_t>(action.sa_flags)});
  action.sa_handler = reinterpret_cast<Handler>(result.handler);
  action.sa_flags = static_cast<int>(result.flags);
}

int exchange_action(int signal, const Sigaction* action, Sigaction* old) {
  const auto exchange = next<int (*)(int, const Sigaction*, Sigaction*)>(set_action);
  if (!runtime::is_hidden(signal)) return exchange(signal, action, old);
  Sigaction hidden;
  if (action != nullptr) {
    hidden = *action;
    convert(hidden, runtime::hide);
    action = &hidden;
  }
  const int result = exchange(signal, action, old);
  if (result == 0 && old != nullptr) convert(*old, runtime::reveal);
  return result;
}

// Each libc has its own flags for these calls, so it is left to set them.
Handler exchange_handler(Call call, int signal, Handler handler) {
  const auto exchange = next<Handler (*)(int, Handler)>(call);
  if (exchange == nullptr) {
    errno = ENOSYS;
    return SIG_ERR;
  }
  const Handler old = exchange(signal, handler);
  if (old == SIG_ERR || !runtime::is_hidden(signal)) return old;
  runtime::adopt(signal);
  return reinterpret_cast<Handler>(runtime::reveal({reinterpret_cast<uintptr_t>(old), 0}).handler);
}

#if defined(__aarch64__)
int exchange_mask(int how, const sigset_t* mask, sigset_t* old) {
  // The kernel has only 64 signals, which are the first word of a set.
  sigset_t hidden{};
  if (mask != nullptr) {
    *reinterpret_cast<uint64_t*>(&hidden) =
        runtime::hide_mask(how, *reinterpret_cast<const uint64_t*>(mask));
  }
  const auto exchange = next<int (*)(int, const sigset_t*, sigset_t*)>(set_mask);
  const int result = exchange(how, mask != nullptr ? &hidden : nullptr, old);
  if (auto* const word = reinterpret_cast<uint64_t*>(old); result == 0 && word != nullptr) {
    *word = runtime::reveal_mask(*word);
  }
  return result;
}
#endif

}  // namespace

// Named apart from libc's declarations, which differ between libcs and feature macros.
#define STICKY_EXPORT_AS(name, result, ...)                     \
  STICKY_EXPORT result exported_##name(__VA_ARGS__) asm(#name); \
  result exported_##name(__VA_ARGS__)

STICKY_EXPORT_AS(sigaction, int, int signal, const Sigaction* action, Sigaction* old) {
  return exchange_action(signal, action, old);
}

STICKY_EXPORT_AS(__sigaction, int, int signal, const Sigaction* action, Sigaction* old) {
  return exchange_action(signal, action, old);
}

#ifdef STICKY_LIBC_BIONIC
// On 64-bit systems, its structure is sigaction's.
STICKY_EXPORT_AS(sigaction64, int, int signal, const Sigaction* action, Sigaction* old) {
  return exchange_action(signal, action, old);
}
#endif

STICKY_EXPORT_AS(signal, Handler, int signal, Handler handler) {
  return exchange_handler(set_bsd, signal, handler);
}

STICKY_EXPORT_AS(bsd_signal, Handler, int signal, Handler handler) {
  return exchange_handler(set_bsd, signal, handler);
}

STICKY_EXPORT_AS(ssignal, Handler, int signal, Handler handler) {
  return exchange_handler(set_bsd, signal, handler);
}

STICKY_EXPORT_AS(sysv_signal, Handler, int signal, Handler handler) {
  return exchange_handler(set_sysv, signal, handler);
}

// What `signal` becomes in strict ISO C.
STICKY_EXPORT_AS(__sysv_signal, Handler, int signal, Handler handler) {
  return exchange_handler(set_sysv, signal, handler);
}

STICKY_EXPORT_AS(sigset, Handler, int signal, Handler handler) {
  return exchange_handler(set_or_hold, signal, handler);
}

STICKY_EXPORT_AS(sigignore, int, int signal) {
  const int result = next<int (*)(int)>(ignore)(signal);
  if (result == 0 && runtime::is_hidden(signal)) runtime::adopt(signal);
  return result;
}

#if defined(__aarch64__)
STICKY_EXPORT_AS(sigprocmask, int, int how, const sigset_t* mask, sigset_t* old) {
  return exchange_mask(how, mask, old);
}

STICKY_EXPORT_AS(pthread_sigmask, int, int how, const sigset_t* mask, sigset_t* old) {
  const int saved_errno = errno;
  const int error = exchange_mask(how, mask, old) == 0 ? 0 : errno;
  errno = saved_errno;
  return error;
}
#endif

}  // namespace sticky
