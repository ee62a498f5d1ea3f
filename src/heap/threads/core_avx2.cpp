// The calls for x86-64 with AVX2 and BMI2. Only what is included after the pragma is compiled for
// those. All that other files share comes before it, so the linker can never give them a copy that
// their CPU cannot run.
#if defined(__x86_64__)

#include <immintrin.h>

#include "heap/map/span_map.h"
#include "heap/pages/pages.h"
#include "heap/slabs/carriers.h"
#include "heap/slabs/damage.h"
#include "heap/threads/core.h"
#include "tag/pattern.h"

#define STICKY_AVX2
#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,bmi,bmi2"))), apply_to = function)
#else
#pragma GCC target("avx2,bmi,bmi2")
#endif

#include "heap/threads/calls.h"

namespace sticky::heap {

Core avx2_core() { return core_for_settings<32>(); }

}  // namespace sticky::heap

#if defined(__clang__)
#pragma clang attribute pop
#endif

#endif
