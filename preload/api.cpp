// The library's constructor, and the calls of stickymalloc.h that ask about the heap.
#include "config/options.h"
#include "heap/lookup.h"
#include "next.h"
#include "runtime/startup.h"
#include "stickymalloc.h"

using namespace sticky;

namespace {

// Allocation works before this has run. The library's other constructors follow it.
__attribute__((constructor(101))) void construct() {
  runtime::finish_startup();
  preload::Next::find_all();
}

}  // namespace

STICKY_EXPORT const char* sticky_version() { return STICKY_VERSION; }

STICKY_EXPORT const char* sticky_mode() {
  runtime::ensure_started();
  return config::name_of(config::options.mode);
}

STICKY_EXPORT size_t sticky_remaining(const void* p) { return heap::remaining(address_of(p)); }
