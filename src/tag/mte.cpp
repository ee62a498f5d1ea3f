#include "tag/mte.h"

#include <sys/auxv.h>

#include "os/syscall.h"
#include "tag/carrier.h"

namespace sticky::tag::mte {

#if defined(__aarch64__)

// Only these statements may hold MTE instructions, so the compiler is not told of the extension.
#define STICKY_MTE_ASM(text) ".arch armv8.5-a+memtag\n" text

namespace {

constexpr unsigned long kHwcap2Mte = 1UL << 18;
constexpr int kSetTaggedAddressControl = 55;
constexpr int kGetTaggedAddressControl = 56;
constexpr long kTaggedAddresses = 1;
constexpr long kCheckSync = 2;
constexpr long kCheckAsync = 4;
constexpr long kCheckModes = kCheckSync | kCheckAsync;

constinit uint64_t granule_count = 0;

unsigned read_tag_block_size() {
  constexpr uint64_t kProhibited = 16;
  uint64_t description = 0;
  asm("mrs %0, dczid_el0" : "=r"(description));
  const unsigned size = 4U << (description & 15);
  return (description & kProhibited) != 0 || size < 2 * kGranule ? 0 : size;
}

uintptr_t store_by_granules(uintptr_t at, uintptr_t end) {
  while (end - at >= 2 * kGranule) {
    asm volatile(STICKY_MTE_ASM("st2g %0, [%0], #32") : "+r"(at) : : "memory");
  }
  if (at != end) asm volatile(STICKY_MTE_ASM("stg %0, [%0], #16") : "+r"(at) : : "memory");
  return at;
}

}  // namespace

bool is_available() { return (getauxval(AT_HWCAP2) & kHwcap2Mte) != 0; }

bool enable(config::MteCheck wanted) {
  const long control = os::sys(SYS_prctl, kGetTaggedAddressControl, 0, 0, 0, 0);
  if (os::failed(control)) return false;
  long mode = control & kCheckModes;
  if (wanted == config::MteCheck::sync) mode = kCheckSync;
  if (wanted == config::MteCheck::async) mode = kCheckAsync;
  // Asking for both lets each CPU's preference decide. Kernels before 5.16 refuse that.
  const auto set = [&](long checks) {
    const long value = (control & ~kCheckModes) | kTaggedAddresses | checks;
    return !os::failed(os::sys(SYS_prctl, kSetTaggedAddressControl, value, 0, 0, 0));
  };
  if (mode == 0 ? !set(kCheckModes) && !set(kCheckAsync) : !set(mode)) return false;
  roots.synchronous = mode == kCheckSync;
  roots.tag_block_size = read_tag_block_size();
  return true;
}

void store_tags(uintptr_t pointer, size_t size) {
  // All threads would contend for the counter, so it is left alone unless it will be shown.
  if (config::options.stats) add_relaxed(granule_count, size / kGranule);
  const uintptr_t end = pointer + size;
  const size_t block = roots.tag_block_size;
  if (block != 0 && align_up(pointer, block) + block <= end) {
    pointer = store_by_granules(pointer, align_up(pointer, block));
    for (; end - pointer >= block; pointer += block) {
      asm volatile(STICKY_MTE_ASM("dc gva, %0") : : "r"(pointer) : "memory");
    }
  }
  store_by_granules(pointer, end);
}

unsigned load_tag(uintptr_t address) {
  asm volatile(STICKY_MTE_ASM("ldg %0, [%0]") : "+r"(address) : : "memory");
  return (address >> kMteTagShift) & 15;
}

uint64_t granules_tagged() { return load_relaxed(granule_count); }

void suspend_checks() { asm volatile(STICKY_MTE_ASM("msr tco, #1") : : : "memory"); }

void resume_checks() { asm volatile(STICKY_MTE_ASM("msr tco, #0") : : : "memory"); }

#else

bool is_available() { return false; }
bool enable(config::MteCheck /*wanted*/) { return false; }
void store_tags(uintptr_t /*pointer*/, size_t /*size*/) { __builtin_trap(); }
unsigned load_tag(uintptr_t /*address*/) { __builtin_trap(); }
uint64_t granules_tagged() { return 0; }
void suspend_checks() { __builtin_trap(); }
void resume_checks() { __builtin_trap(); }

#endif

}  // namespace sticky::tag::mte
