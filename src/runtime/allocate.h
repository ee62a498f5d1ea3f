// The general forms of malloc, free and realloc, which send each call to the heap, the isolated
// objects or the base allocator.
#pragma once

#include "heap/object.h"

namespace sticky::runtime {

// Where the program made a call.
struct Site {
  // NOLINTNEXTLINE(google-explicit-constructor): the stack is optional
  constexpr Site(uintptr_t caller, uintptr_t stack = 0) : caller(caller), stack(stack) {}

  uintptr_t caller;  // the return address
  uintptr_t stack;   // the stack pointer there, or 0
};

// Null with errno set to ENOMEM on failure.
void* allocate(heap::Request request, Site site);

// The steps of allocate(), which reallocate() takes too.

// False inside start-up, and in a signal handler that has interrupted the heap. The emergency arena
// then serves, and free does nothing.
bool heap_is_usable();
// Adds the caller to a request, and its stack if that is wanted.
void note_site(heap::Request& request, Site site);
// False if no policy names the call. Else `result` is the isolated object, or null.
bool allocate_named(const heap::Request& request, Site site, void*& result);
void* allocate_unnamed(const heap::Request& request);

constexpr size_t kUnknownSize = SIZE_MAX;

// What the caller of free or delete says about the object.
struct Claim {
  const char* call = "free";
  heap::Origin origin = heap::Origin::malloc;
  size_t size = kUnknownSize;
  size_t alignment = 1;
};

void release(void* pointer, const Claim& claim);

// `pointer` is not null. With request.zeroed, the bytes gained are zero. On failure the old object
// stands.
void* reallocate(void* pointer, heap::Request request, Site site);

// Resizes without moving, if that can be done. Returns the usable size afterwards.
size_t resize_in_place(void* pointer, size_t size);

size_t usable_size(const void* pointer);

}  // namespace sticky::runtime
