#include "runtime/startup.h"

#include <cerrno>
#include <cstdlib>

#include "config/sources.h"
#include "heap/heap.h"
#include "isolate/isolate.h"
#include "os/libc.h"
#include "os/lock.h"
#include "os/other_malloc.h"
#include "os/process.h"
#include "report/ending.h"
#include "report/report.h"
#include "runtime/at_exit.h"
#include "runtime/base_heap.h"
#include "runtime/compiled/compiled.h"
#include "runtime/fork.h"
#include "runtime/mode.h"
#include "runtime/routes.h"
#include "runtime/signals/signals.h"

extern "C" STICKY_EXPORT __attribute__((weak)) const char* sticky_default_options();

namespace sticky::runtime {

constinit bool started = false;

namespace {

using config::Mode;
using config::options;

constinit os::Lock start_lock;
STICKY_TLS bool starting;

void say_heap_is_unprotected(const char* module) {
  os::Text<> line;
  line << "the heap is not protected: " << (module[0] != '\0' ? module : "the program")
       << " has a malloc of its own";
  os::say(line.view());
}

void start_once() {
  os::find_libc_heap();
  const os::OtherMalloc other = os::find_other_malloc();
  base_heap.has_front = other.stands_in_front;
  if (other.owner != nullptr) os::let_kernel_place();
  config::read_options(sticky_default_options != nullptr ? sticky_default_options() : nullptr);
  if (options.strict()) os::make_seals_final();
  const bool off = options.mode == Mode::off;
  const bool leaves = off || other.needs_our_calls;
  if (leaves) options.sample = 0;
  const size_t own_tag_sites = off ? 0 : isolate::start();
  const heap::Settings settings = enter_mode(find_compiled_features(), own_tag_sites);
  if (!heap::start(settings)) os::give_up("there is no memory for the heap's own data");
  config::seal_options(other.owner != nullptr);

  choose_routes(!leaves);
  if (leaves) {
    leave_heap();
  } else {
    os::claim_malloc_symbols(options.allocator_mismatch);
  }
  if (!off) install_fault_handler();
  report::start();
  if (options.verbose) announce_mode();
  if (!off && other.owner != nullptr && (options.verbose || options.policy[0] != '\0')) {
    say_heap_is_unprotected(other.owner);
  }
}

}  // namespace

bool start() {
  if (starting) return false;
  const int saved_errno = errno;
  bool first = false;
  {
    const os::Locked locked(start_lock);
    first = !started;
    starting = true;
    if (first) start_once();
    starting = false;
    store_release(started, true);
  }
  // This may allocate.
  if (first) register_fork_handlers();
  errno = saved_errno;
  return true;
}

void finish_startup() {
  const int saved_errno = errno;
  os::find_next_libc();
  ensure_started();
  if (options.mode == Mode::targeted && !leaves_heap()) use_fastest_base();
  // Not earlier: the first allocation may come from inside atexit.
  report::watch_exit();
  register_exit_work();
  os::drop_untrusted_settings();
  errno = saved_errno;
}

}  // namespace sticky::runtime
