#include "runtime/fork.h"

#include <linux/futex.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "access/access.h"
#include "heap/fork.h"
#include "isolate/isolate.h"
#include "os/libc.h"
#include "os/lock.h"
#include "os/process.h"
#include "os/random.h"
#include "os/syscall.h"
#include "os/text.h"
#include "report/kernel_action.h"
#include "runtime/advice.h"
#include "runtime/base_heap.h"
#include "runtime/compiled/compiled.h"
#include "runtime/signals/signals.h"
#include "runtime/startup.h"
#include "tag/alias.h"

namespace sticky::runtime {
namespace {

using report::signal_bit;

// A handler that ran in the middle of a fork could neither allocate nor fork. Only the signals that
// the thread brings on itself get through, since the kernel would kill it for a blocked one.
constexpr uint64_t kHeldBack = ~(signal_bit(SIGSEGV) | signal_bit(SIGSYS) | signal_bit(SIGTRAP));

// The forking thread's own, so that only its child finds the copy.
struct Handover {
  bool begun;
  bool locked;
  uintptr_t backing;  // the child's heap to be
  bool copied;
  uint64_t signal_mask;
  stack_t signal_stack;
};
STICKY_TLS Handover handover;

constinit os::Lock barrier_lock;
constinit uint32_t turn_is_taken = 0;
STICKY_TLS bool has_turn;
constinit bool handlers_registered = false;

bool aliased() { return tag::roots.carrier == tag::Carrier::alias; }

bool threads_share_heap() { return !os::is_single_threaded() && !leaves_heap(); }

bool reserve_backing() {
  if (handover.backing == 0) handover.backing = tag::alias::map_backing();
  return handover.backing != 0;
}

void drop_backing() {
  if (handover.backing != 0) os::unmap(handover.backing, tag::kAliasSize);
  handover.backing = 0;
  handover.copied = false;
}

// libc touches the heap in the child before any handler runs. That faults, and the fault installs
// the copy, so SIGSEGV must be deliverable there, on a stack that is not in the heap.
void begin_handover(void (*copy)(uintptr_t backing)) {
  hold_fault_handler();
  const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
  if (os::failed(os::sys(SYS_sigaltstack, &none, &handover.signal_stack)))
    handover.signal_stack = none;
  handover.copied = reserve_backing();
  if (handover.copied) copy(handover.backing);
}

void install_copy() {
  const bool installed = handover.copied && heap::adopt_copy(handover.backing);
  handover.backing = 0;
  handover.copied = false;
  if (installed) return;
  os::say(
      "this child has no heap: in mode=alias it gets one only from fork and its kin, not from "
      "clone, and only if the memory can be had; mode=redzone has no such limit");
  os::die_by(SIGABRT);
}

void end_handover(bool in_child) {
  if (in_child && !tag::alias::views_exist()) install_copy();
  drop_backing();
  if ((handover.signal_stack.ss_flags & SS_DISABLE) == 0)
    os::sys(SYS_sigaltstack, &handover.signal_stack, 0);
  release_fault_handler();
}

void lock_all() {
  // Another allocator's handler has its locks by now, and libc may be waiting for those.
  if (!leaves_heap()) {
    barrier_lock.lock();
    os::lock_libc_for_fork();
  }
  access::lock_all();
  lock_compiled();
  isolate::lock_all();
  heap::lock_all();
}

void unlock_all(bool in_child) {
  heap::unlock_all();
  isolate::unlock_all();
  unlock_compiled();
  access::unlock_all();
  if (!leaves_heap()) {
    os::unlock_libc_after_fork(in_child);
    barrier_lock.unlock();
  }
}

// In a signal handler that has interrupted the library, nothing is locked. The child then has the
// heap as it stands, in which the interrupted call can go on.
void begin(bool (*lock)()) {
  handover.signal_mask = os::set_signal_mask(kHeldBack);
  handover.begun = true;
  handover.locked = !os::Lock::any_is_held() && lock();
  if (aliased()) begin_handover(handover.locked ? heap::copy_heap_to : heap::copy_window_to);
}

void finish(bool in_child, void (*unlock)(bool in_child)) {
  const bool begun = std::exchange(handover.begun, false);
  if (begun && aliased()) end_handover(in_child);
  if (in_child && load_acquire(started)) {
    turn_is_taken = has_turn ? 1 : 0;
    heap::forget_other_threads();
    os::reseed_random();
    retag_wiped_pages();
  } else {
    os::random();  // so that the next child starts from another state
  }
  if (!begun) return;
  if (handover.locked) unlock(in_child);
  os::set_signal_mask(handover.signal_mask);
}

// As in glibc, a process with one thread needs no locks, and so no system call either. But a
// child must renew its watches, which is part of unlocking.
void prepare() {
  withdraw_advice_on_freed_pages();
  if (!ensure_started() || (os::is_single_threaded() && !aliased() && !access::in_use())) return;
  begin([] {
    lock_all();
    return true;
  });
}

int fail_for_want_of_memory() {
  errno = ENOMEM;
  return -1;
}

}  // namespace

void register_fork_handlers() {
  if (__atomic_exchange_n(&handlers_registered, true, __ATOMIC_ACQ_REL)) return;
  if (!os::register_fork_handlers(
          prepare, [] { finish(false, unlock_all); }, [] { finish(true, unlock_all); })) {
    os::give_up("libc refuses our fork handlers");
  }
}

ForkBarrier::ForkBarrier() : stands_(threads_share_heap()) {
  if (stands_) barrier_lock.lock();
}

ForkBarrier::~ForkBarrier() {
  if (stands_) barrier_lock.unlock();
}

HandlerListTurn::HandlerListTurn() {
  if (has_turn || !threads_share_heap()) return;
  constexpr timespec kPatience{.tv_sec = 1, .tv_nsec = 0};
  while (__atomic_exchange_n(&turn_is_taken, 1, __ATOMIC_ACQUIRE) != 0) {
    if (os::sys(SYS_futex, &turn_is_taken, FUTEX_WAIT_PRIVATE, 1, &kPatience) == -ETIMEDOUT) return;
  }
  has_turn = taken_ = true;
}

HandlerListTurn::~HandlerListTurn() {
  if (!taken_) return;
  store_release(turn_is_taken, 0);
  has_turn = false;
  os::sys(SYS_futex, &turn_is_taken, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

int with_child_heap(int (*make_child)(void*), void* argument) {
  const HandlerListTurn turn;
  if (!ensure_started() || !aliased()) return make_child(argument);
  if (!reserve_backing()) return fail_for_want_of_memory();
  const int result = make_child(argument);
  drop_backing();
  return result;
}

int fork_without_handlers(int (*make_child)()) {
  if (aliased()) {
    if (!reserve_backing()) return fail_for_want_of_memory();
    // The caller may be a crash handler that has stopped the other threads.
    begin(heap::try_lock_all);
  }
  withdraw_advice_on_freed_pages();
  const int child = make_child();
  finish(child == 0, [](bool) { heap::unlock_all(); });
  return child;
}

bool handle_fork_fault(const void* address) {
  if (!tag::in_window(address_of(address)) || tag::alias::views_exist()) return false;
  install_copy();
  return true;
}

}  // namespace sticky::runtime
