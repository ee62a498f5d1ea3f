// sigaction and its kin, which keep our handlers in place and out of the program's sight.
#include <cerrno>
#include <csignal>

#include "define.h"
#include "next.h"
#include "runtime/signals/hiding.h"
#include "runtime/signals/late_faults.h"

namespace sticky {
namespace {

using Handler = void (*)(int);
using Sigaction = struct sigaction;
using preload::Next;

void convert(Sigaction& action, decltype(runtime::hide) change) {
  const auto result = change(
      {reinterpret_cast<uintptr_t>(action.sa_handler), static_cast<uint32_t>(action.sa_flags)});
  action.sa_handler = reinterpret_cast<Handler>(result.handler);
  action.sa_flags = static_cast<int>(result.flags);
}

int exchange_action(int signal, const Sigaction* action, Sigaction* old) {
  auto* const exchange = Next("sigaction").as<int(int, const Sigaction*, Sigaction*)>();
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
Handler exchange_handler(Next call, int signal, Handler handler) {
  auto* const exchange = call.as<Handler(int, Handler)>();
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
  auto* const exchange = Next("sigprocmask").as<int(int, const sigset_t*, sigset_t*)>();
  const int result = exchange(how, mask != nullptr ? &hidden : nullptr, old);
  if (auto* const word = reinterpret_cast<uint64_t*>(old); result == 0 && word != nullptr) {
    *word = runtime::reveal_mask(*word);
  }
  return result;
}
#endif

}  // namespace

STICKY_DEFINE(int, sigaction, int signal, const Sigaction* action, Sigaction* old) {
  return exchange_action(signal, action, old);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier)
STICKY_DEFINE(int, __sigaction, int signal, const Sigaction* action, Sigaction* old) {
  return exchange_action(signal, action, old);
}

#ifdef STICKY_LIBC_BIONIC
// On 64-bit systems, its structure is sigaction's.
STICKY_DEFINE(int, sigaction64, int signal, const Sigaction* action, Sigaction* old) {
  return exchange_action(signal, action, old);
}
#endif

STICKY_DEFINE(Handler, signal, int signal, Handler handler) {
  return exchange_handler(Next("signal"), signal, handler);
}

STICKY_DEFINE(Handler, bsd_signal, int signal, Handler handler) {
  return exchange_handler(Next("bsd_signal"), signal, handler);
}

STICKY_DEFINE(Handler, ssignal, int signal, Handler handler) {
  return exchange_handler(Next("ssignal"), signal, handler);
}

STICKY_DEFINE(Handler, sysv_signal, int signal, Handler handler) {
  return exchange_handler(Next("sysv_signal"), signal, handler);
}

// What `signal` becomes in strict ISO C.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
STICKY_DEFINE(Handler, __sysv_signal, int signal, Handler handler) {
  return exchange_handler(Next("sysv_signal"), signal, handler);
}

STICKY_DEFINE(Handler, sigset, int signal, Handler handler) {
  return exchange_handler(Next("sigset"), signal, handler);
}

STICKY_DEFINE(int, sigignore, int signal) {
  const int result = Next("sigignore").as<int(int)>()(signal);
  if (result == 0 && runtime::is_hidden(signal)) runtime::adopt(signal);
  return result;
}

#if defined(__aarch64__)
STICKY_DEFINE(int, sigprocmask, int how, const sigset_t* mask, sigset_t* old) {
  return exchange_mask(how, mask, old);
}

STICKY_DEFINE(int, pthread_sigmask, int how, const sigset_t* mask, sigset_t* old) {
  const int saved_errno = errno;
  const int error = exchange_mask(how, mask, old) == 0 ? 0 : errno;
  errno = saved_errno;
  return error;
}
#endif

}  // namespace sticky
