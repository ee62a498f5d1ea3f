// Keeping the heap whole, and each process's own, across fork.
#pragma once

namespace sticky::runtime {

// Makes our fork handlers the first to be registered, and so the last to prepare. Only the first
// call does anything.
void register_fork_handlers();

// For a call in which libc allocates under a lock that fork takes after the last prepare handler.
// While one stands, other threads' forks wait before they lock the heap.
class ForkBarrier {
 public:
  ForkBarrier();
  ~ForkBarrier();
  ForkBarrier(const ForkBarrier&) = delete;
  ForkBarrier& operator=(const ForkBarrier&) = delete;

 private:
  bool stands_;
};

// Keeps the registration of fork handlers apart from whole calls of fork. libc grows its list with
// malloc, under a lock that fork needs after ours are taken, and from glibc 2.36 on fork reads the
// list without that lock. A handler may depend on a thread that waits here, so none waits for long.
class HandlerListTurn {
 public:
  HandlerListTurn();
  ~HandlerListTurn();
  HandlerListTurn(const HandlerListTurn&) = delete;
  HandlerListTurn& operator=(const HandlerListTurn&) = delete;

 private:
  bool taken_ = false;
};

// Calls `make_child`, which is libc's fork or one of its kin. In `alias` it first makes sure that
// the child's heap can be had, and else fails with ENOMEM.
int with_child_heap(int (*make_child)(void*), void* argument);
// The same for _Fork, which runs no handlers and may be called in a signal handler.
int fork_without_handlers(int (*make_child)());

// First in the SIGSEGV handler. In `alias`, a new child has no heap until it faults or runs its
// fork handler. True if this was that fault and the thread can resume.
bool handle_fork_fault(const void* address);

}  // namespace sticky::runtime
