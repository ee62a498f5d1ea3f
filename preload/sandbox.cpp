// prctl and syscall, so that the library knows when the program confines itself with seccomp.
#include <sys/syscall.h>

#include "define.h"
#include "heap/heap.h"
#include "next.h"
#include "os/process.h"
#include "os/syscall.h"
#include "os/text.h"

using namespace sticky;
using preload::Next;

namespace {

// The kernel's numbers, since musl comes without its headers.
constexpr int kSetSeccomp = 22;       // PR_SET_SECCOMP
constexpr long kStrictMode = 1;       // SECCOMP_MODE_STRICT
constexpr long kFilterMode = 2;       // SECCOMP_MODE_FILTER
constexpr uint32_t kSetStrict = 0;    // SECCOMP_SET_MODE_STRICT
constexpr uint32_t kSetFilter = 1;    // SECCOMP_SET_MODE_FILTER
constexpr uint32_t kNewListener = 8;  // SECCOMP_FILTER_FLAG_NEW_LISTENER

// A call without a filter, or strict mode with flags, only asks what the kernel can do.
bool prctl_confines(int option, long mode, long filter) {
  return option == kSetSeccomp && (mode == kStrictMode || (mode == kFilterMode && filter != 0));
}

bool seccomp_confines(uint32_t operation, uint32_t flags, long filter) {
  return operation == kSetStrict ? flags == 0 : operation == kSetFilter && filter != 0;
}

// A positive result is a listener's descriptor if one was asked for, and else names the thread that
// refused the filter.
template <typename Result, typename First, typename... Rest>
STICKY_COLD Result confine(bool gives_listener, Result (*next)(First, ...), First first,
                           Rest... rest) {
  // Later the filter might refuse what this needs.
  os::before_symbol_lookup();
  os::look_at_stderr_again();
  heap::expect_fewer_roots();
  os::before_sandbox();
  const Result result = next(first, rest...);
  if (result < 0 || (result > 0 && !gives_listener)) os::sandbox_was_refused();
  return result;
}

// For another library's IFUNC resolver, when neither libc's function nor errno can be reached.
long plain_result(long result) { return os::failed(result) ? -1 : result; }

}  // namespace

// Both are variadic in libc. On Linux such integers travel as named ones do.

STICKY_DEFINE(int, prctl, int option, long a, long b, long c, long d) {
  auto* const next = Next("prctl").as<int(int, ...)>();
  if (next == nullptr)
    return static_cast<int>(plain_result(os::sys(SYS_prctl, option, a, b, c, d)));
  if (prctl_confines(option, a, b)) return confine(false, next, option, a, b, c, d);
  return next(option, a, b, c, d);
}

STICKY_DEFINE(long, syscall, long number, long a, long b, long c, long d, long e, long f) {
  auto* const next = Next("syscall").as<long(long, ...)>();
  if (next == nullptr) return plain_result(os::sys(number, a, b, c, d, e, f));
  // A page that is filled on demand must not be read at free, and nothing tells which those are.
  if (number == SYS_userfaultfd && runtime::ensure_started()) heap::limit_busy_sizes(0);
  if (number == SYS_mprotect || number == SYS_pkey_mprotect) heap::note_alteration(a, b, false);
  if (number == SYS_seccomp && seccomp_confines(a, b, c)) {
    return confine((b & kNewListener) != 0, next, number, a, b, c);
  }
  if (number == SYS_prctl && prctl_confines(static_cast<int>(a), b, c)) {
    return confine(false, next, number, a, b, c, d, e);
  }
  return next(number, a, b, c, d, e, f);
}
