// The seam between C libraries. libc.cpp holds what they share; the build picks one of
// libc_glibc.cpp, libc_musl.cpp and libc_bionic.cpp for the rest.
#pragma once

#include <ctime>
#include <span>
#include <string_view>

#include "os/sealed.h"

namespace sticky::os {

struct MallocCalls {
  // False if one of them is missing.
  bool find(void* (*look_up)(const char*));

  void* (*malloc)(size_t);
  void* (*calloc)(size_t, size_t);
  void* (*memalign)(size_t, size_t);
  void* (*realloc)(void*, size_t);
  void (*free)(void*);
  size_t (*usable_size)(const void*);
};

// libc functions that the library itself needs without its own checks, or a program's wrapper.
struct NextLibc {
  void* (*memcpy)(void*, const void*, size_t);
  void* (*memset)(void*, int, size_t);
  int (*clock_gettime)(clockid_t, timespec*);
  // Only glibc has the rest, and not every version.
  int (*find_object)(void* address, void* result);
  void (*push_cleanup)(void* record, void (*action)(void*), void* argument);
  void (*pop_cleanup)(void* record, int run);
  const void* parts[3];  // see load_libc_parts
  MallocCalls heap;      // see find_libc_heap
};
extern STICKY_HIDDEN Sealed<NextLibc> next_libc;
// Called by the library's constructor. Until then the entries are null.
void find_next_libc();
// Called at start-up, while these names still lead to libc's own functions.
void find_libc_heap();

// memcpy and memset that are never checked, and that work at any time.
void copy_bytes(void* to, const void* from, size_t size);
void set_bytes(void* to, uint8_t value, size_t size);

// --- One version for each libc ---

// `environ`, or the block that the kernel passed if libc has not set that yet.
char** environment_block();

// Before 2.34, some of glibc is in libdl, libpthread and libutil. This loads them, for libc_symbol.
void load_libc_parts();

// Finds `name` in libc itself, passing over other preloads; or null. Not for the malloc family.
// Never calls malloc. With glibc it takes no lock either.
void* libc_symbol(const char* name);
// For start-up: the definition that ours hides, in whatever library; or null.
void* hidden_symbol(const char* name);

// Makes lookups that pass us by (RTLD_DEEPBIND, dlsym on libc) find our functions all the same, in
// libc and in allocators such as jemalloc. The C++ runtime's new and delete end in malloc anyway,
// but hide how a block was made. Call it once, no later than the first allocation. It does not
// allocate. Where all lookups come to us first, the work is left to before_symbol_lookup.
void claim_malloc_symbols(bool cxx_runtime_too);
void before_symbol_lookup();
// Whether a C function of this name takes or gives a block.
bool is_allocation_call(const char* name);
// Null unless that failed; then a sentence with the cause and the way out.
const char* split_heap_note();

// Registers fork handlers with libc, passing over our own wrapper.
bool register_fork_handlers(void (*prepare)(), void (*parent)(), void (*child)());
// True only if the process is known never to have had a second thread.
bool is_single_threaded();

// The locks that fork takes after the last prepare handler, and under which libc may allocate.
// They must be taken ahead of ours.
void lock_libc_for_fork();
void unlock_libc_after_fork(bool in_child);

// Whether libc's aligned_alloc fails for an alignment that is no power of two.
bool refuses_odd_alignment();

// Whether a pointer that is not ours may have come from libc's malloc, and so belongs to its free.
bool libc_heap_owns(const void* pointer);
// A test of a few instructions, for hot paths: libc's malloc has not been called, so libc_heap_owns
// need not be.
bool libc_heap_is_idle();

// Sends one line, without its newline, to the system's log where stderr leads nowhere (logcat).
void log_line(std::string_view line);
// Leaves the reason for the system's crash record, where there is one.
void set_abort_message(const char* message);

}  // namespace sticky::os
