// LeakSanitizer's calls for objects that a program loses on purpose.
#include "runtime/leaks.h"

#include "define.h"
#include "heap/heap.h"

using namespace sticky;

// NOLINTBEGIN(bugprone-reserved-identifier)

STICKY_DEFINE(void, __lsan_ignore_object, const void* pointer) {
  heap::exempt_from_leaks(address_of(pointer));
}

STICKY_DEFINE(void, __lsan_disable) { runtime::leak_checks_disabled++; }

STICKY_DEFINE(void, __lsan_enable) { runtime::leak_checks_disabled--; }

// NOLINTEND(bugprone-reserved-identifier)
