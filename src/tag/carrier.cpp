#include "tag/carrier.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "tag/pattern.h"

namespace sticky::tag {

STICKY_SEALED os::Sealed<CarrierRoots> roots{};

namespace {

#if defined(__x86_64__)
// In a virtual machine each cpuid takes microseconds, and __builtin_cpu_supports makes a dozen.
bool has_avx2_and_bmi2() {
  constexpr unsigned kVectorState = 6;  // the kernel saves both halves of the registers
  unsigned a = 0;
  unsigned b = 0;
  unsigned c = 0;
  unsigned d = 0;
  __cpuid(1, a, b, c, d);
  if ((c & bit_OSXSAVE) == 0) return false;  // a CPU that has it also has leaf 7
  asm volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  if ((a & kVectorState) != kVectorState) return false;
  __cpuid_count(7, 0, a, b, c, d);
  return (b & bit_AVX2) != 0 && (b & bit_BMI2) != 0;
}
#else
bool has_avx2_and_bmi2() { return false; }
#endif

}  // namespace

void choose_carrier(Carrier carrier, bool repeated_guard_byte) {
  roots.carrier = carrier;
  roots.repeated_guard_byte = repeated_guard_byte;
  roots.has_wide_vectors = has_avx2_and_bmi2();
  roots.wipe = draw_pattern();
}

}  // namespace sticky::tag
