#include "dumps.h"

#include <csignal>

#include "access/access.h"
#include "bounds.h"
#include "config/options.h"
#include "os/process.h"
#include "report/kernel_action.h"
#include "report/unwind.h"
#include "runtime/signals/signals.h"

namespace sticky::checked {
namespace {

using access::Range;

// A dump may send so many bytes of a page to learn whether it can be read.
constexpr size_t kLongestProbe = sizeof(long);

// Checkpointers leave out pages that hold nothing. Guard bytes are not zero, so no such page lies
// right in front of an object in a slab.
bool follows_empty_page(uintptr_t pointer) {
  if (tag::roots.carrier == tag::Carrier::mte || !os::is_readable(pointer - kPage)) return false;
  const auto* word = pointer_to<uint64_t>(pointer);
  while (address_of(word) > pointer - kPage && word[-1] == 0) word--;
  return address_of(word) == pointer - kPage;
}

STICKY_COLD bool continues_dump(uintptr_t pointer, Range piece) {
  const Range last = last_piece;
  const bool is_rest_of_short_write = last.holds(piece.start) && piece.end == last.end;
  if (piece.start == last.end || is_rest_of_short_write) return true;
  if (piece.start % kPage != 0) return false;
  // The last piece was a probe of this page, or the dump's own header, which happens to lie there.
  const size_t step = piece.start - last.start;
  if (step == 0 && last.size() < kPage) return true;
  if (last.size() <= kLongestProbe && (step == kPage || step == os::page_size())) return true;
  return piece.start > last.end && piece.size() % kPage == 0 && follows_empty_page(pointer);
}

// Whether this thread is in a signal handler, with a signal blocked that ends programs.
bool is_in_crash_handler() {
  using report::signal_bit;
  constexpr uint64_t kFatal = signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGILL) |
                              signal_bit(SIGFPE) | signal_bit(SIGABRT);
#if defined(__x86_64__)
  constexpr uint64_t kSigreturn = 0x0f0000000fc0c748;  // mov $15, %rax; syscall
#else
  constexpr uint64_t kSigreturn = 0xd4000001d2801168;  // mov x8, #139; svc #0
#endif
  // A walk of the stack ends at the code to which a handler returns.
  uintptr_t frames[32];
  const size_t count = (os::signal_mask() & kFatal) != 0 ? report::unwind(frames) : 0;
  uint64_t code = 0;
  if (count != 0 && os::is_readable(frames[count - 1]) && os::is_readable(frames[count - 1] + 7))
    __builtin_memcpy(&code, pointer_to(frames[count - 1]), sizeof code);
  return code == kSigreturn;
}

// For output that is not inside one live object.
STICKY_COLD bool begins_dump(uintptr_t pointer, size_t size) {
  heap::Object object;
  const bool is_found = runtime::find_object(pointer, object);
  const size_t offset = tag::untagged(pointer) - tag::untagged(object.start);
  const bool is_in_guard = !is_found || offset >= std::max<size_t>(object.size, 1);
  const bool is_on_border = pointer % kPage == 0;
  if (is_in_guard && is_on_border) return true;
  if ((is_in_guard || is_on_border) && (runtime::is_crashing() || is_in_crash_handler()))
    return true;
  if (!is_on_border || object.storage != report::Storage::heap) return false;
  // Chance has put it at the start of a mapping, whose guard page keeps every neighbour out.
  if (object.use == heap::Use::sample && !config::options.sample_was_given() && size % kPage == 0)
    return true;
  if (!object.freed && heap::tags_agree(pointer, object)) return false;
  // A stale pointer leads to an object's start, but a mapping begins there only for a large one.
  return offset != 0 || size <= kLongestProbe ||
         (access::has_own_pages(object) && os::is_readable(tag::untagged(pointer)));
}

}  // namespace

bool follow_possible_dump(uintptr_t pointer, size_t size, size_t allowed) {
  const Range piece{tag::untagged(pointer), tag::untagged(pointer) + size};
  // Output from the program's own mapping may run on into the heap's.
  const bool is_dump = allowed == kUnbounded
                           ? heap::span_at(piece.end) != nullptr
                           : (last_piece.end != 0 && continues_dump(pointer, piece)) ||
                                 (size > allowed && begins_dump(pointer, size));
  if (is_dump) last_piece = piece;
  return is_dump;
}

}  // namespace sticky::checked
