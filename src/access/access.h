// Byte permissions, buffer locks and watches, as the rest of the library sees them.
#pragma once

#include "heap/object.h"

namespace sticky::access {

// Whether the program has ever used any of them. While it has not, nothing else here need be
// called.
extern STICKY_HIDDEN bool ever_used;
STICKY_INLINE bool in_use() { return load_relaxed(ever_used); }

// For the checked libc calls: reports, and returns false, if this thread's compartment may not make
// the access or if a buffer lock has revoked the pointer.
bool check_range(uintptr_t pointer, size_t size, bool is_write, const char* call);
// How many leading bytes of the range this thread's compartment may access.
size_t permitted(uintptr_t pointer, size_t size, bool is_write);
// Reports, and returns true, if a buffer lock has revoked the pointer.
bool report_if_locked(uintptr_t pointer, size_t size, bool is_write, const char* call);

// Whether a watch has closed some of the range, so that a system call would fail on it.
bool is_trapped(uintptr_t pointer, size_t size);

// Whether no other object lies on its pages.
bool has_own_pages(const heap::Object& object);

// Whether before_release has anything to drop. realloc must then have the new object first, since a
// failed call leaves all as it was.
bool has_marks(const heap::Object& object);

// Before a live object is freed or resized: drops its permissions, watches and lock. `pointer` is
// the program's, whose tag has not been compared yet. `object` is brought up to date, and so is
// `pointer` if it was entitled to the object. False if the pointer is revoked, which is reported.
bool before_release(uintptr_t& pointer, heap::Object& object);

// First in the SIGSEGV handler. True if the fault was dealt with and the thread can resume.
bool handle_fault(void* siginfo, void* context);
// The same for SIGTRAP, which watches use on x86-64.
bool handle_trap(void* siginfo, void* context);

// Around fork. These locks come before all others.
void lock_all();
void unlock_all();

}  // namespace sticky::access
