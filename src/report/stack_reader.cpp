#include "report/stack_reader.h"

#include <sys/auxv.h>

#include <atomic>

#include "os/process.h"

namespace sticky::report {
namespace {

// A stack pointer further than this below the known part is taken to be on another stack.
constexpr size_t kLongestGap = 8 * kMiB;

// The thread's own stack lasts as long as the thread does, so it is probed only once. Any other
// stack may be unmapped between two walks.
struct ThreadStack {
  uintptr_t top;    // 0 before the first walk
  uintptr_t known;  // readable from here to the top
  uintptr_t floor;  // no part of it lies below this
};
constinit STICKY_TLS ThreadStack thread_stack{};

}  // namespace

void StackReader::set_top(uintptr_t address) {
  thread_stack.known = align_up(address, kStep);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // a handler may walk meanwhile
  thread_stack.top = thread_stack.known;
}

// The kernel puts the platform's name above the first stack.
void StackReader::find_first_stack() {
  const uintptr_t above = getauxval(AT_PLATFORM);
  if (above != 0 && os::thread_id() == os::process_id()) set_top(above);
}

void StackReader::learn_thread_stack(uintptr_t stack_pointer) {
  ThreadStack& stack = thread_stack;
  // libc puts any other thread's TLS above its stack.
  if (stack.top == 0) set_top(address_of(&stack));
  if (stack_pointer < stack.floor || stack.known - stack_pointer > kLongestGap) return;
  const uintptr_t first = align_down(stack_pointer, kStep);
  for (uintptr_t page = first; page < stack.known; page += kStep) {
    if (!os::is_readable(page)) {
      stack.floor = page + kStep;
      return;
    }
  }
  stack.known = first;
}

StackReader::StackReader(uintptr_t stack_pointer) {
  const ThreadStack& stack = thread_stack;
  if (STICKY_UNLIKELY(stack_pointer < stack.known || stack.top == 0)) {
    learn_thread_stack(stack_pointer);
  }
  if (STICKY_LIKELY(stack_pointer >= stack.known && stack_pointer < stack.top)) {
    start_ = stack.known;
    size_ = stack.top - stack.known;
  }
}

}  // namespace sticky::report
