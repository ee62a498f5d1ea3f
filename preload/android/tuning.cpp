// mallopt and mallinfo as bionic defines them.
#include "config/options.h"
#include "define.h"
#include "heap/heap.h"
#include "os/libc.h"
#include "os/text.h"
#include "runtime/startup.h"

namespace sticky::android {

// bionic's struct mallinfo and struct mallinfo2.
struct HeapInfo {
  size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

namespace {

// Older NDKs lack the later ones.
enum Option : int {
  kDecayTime = -100,
  kPurge = -101,
  kMemtagTuning = -102,
  kThreadDisableMemInit = -103,
  kPurgeAll = -104,
  kZeroInit = -203,
  kHeapTaggingLevel = -204,
  kLogStats = -205,
};

bool libc_serves() {
  runtime::ensure_started();
  return config::options.mode == config::Mode::off ||
         config::options.mode == config::Mode::targeted;
}

int libc_mallopt(int option, int value) {
  return reinterpret_cast<int (*)(int, int)>(os::libc_symbol("mallopt"))(option, value);
}

void log_statistics() {
  const heap::Statistics heap = heap::statistics();
  os::Text<160> line;
  line << heap.objects << " objects of " << heap.allocated_bytes << " bytes, " << heap.spare_bytes
       << " bytes spare";
  os::say(line.view());
}

int set_option(int option, int value) {
  if (libc_serves()) return libc_mallopt(option, value);
  switch (option) {
    case kPurge:
    case kPurgeAll:
      heap::trim();
      return 1;
    case kLogStats:
      log_statistics();
      return 1;
    case kDecayTime:
    case kMemtagTuning:
    case kThreadDisableMemInit:
    case kZeroInit:  // a fresh block is always zero
      return 1;
    case kHeapTaggingLevel:
      // libc would change the tag checks of every thread, and ours with them.
      return config::options.mode == config::Mode::mte ? 0 : libc_mallopt(option, value);
    default:
      return 0;
  }
}

// Android's tools read the heap's size from usmblks or hblkhd, and its use from uordblks.
HeapInfo heap_info() {
  if (libc_serves()) return reinterpret_cast<HeapInfo (*)()>(os::libc_symbol("mallinfo"))();
  const heap::Statistics heap = heap::statistics();
  const size_t held = heap.active_bytes + heap.spare_bytes;
  return {.hblkhd = held,
          .usmblks = held,
          .uordblks = heap.allocated_bytes,
          .fordblks = held > heap.allocated_bytes ? held - heap.allocated_bytes : 0};
}

}  // namespace

STICKY_DEFINE(int, mallopt, int option, int value) { return set_option(option, value); }
STICKY_DEFINE(HeapInfo, mallinfo) { return heap_info(); }
STICKY_DEFINE(HeapInfo, mallinfo2) { return heap_info(); }

}  // namespace sticky::android
