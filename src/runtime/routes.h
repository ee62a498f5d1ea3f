// The way that each call takes, which start-up decides once.
#pragma once

#include "heap/threads/core.h"
#include "os/sealed.h"

// In a function that was given the program's return address. If it was reached by tail calls, its
// frame also tells the program's stack pointer.
#define STICKY_SITE(caller) \
  (sticky::runtime::Site{   \
      caller, STICKY_CALLER() == (caller) ? sticky::address_of(__builtin_dwarf_cfa()) : 0})

namespace sticky::runtime {

// By default these are the heap's own entry points. Before start-up, and where an option needs to
// see every object, they go straight on to the general calls of allocate.h.
struct Routes : heap::EntryPoints {
  decltype(allocate) allocate_zeroed;
  bool watches_sites;  // a policy or triage has to see each call's site
};
extern STICKY_HIDDEN os::Sealed<Routes> routes;

// After the heap has started. Without `serves`, another allocator has all of it.
void choose_routes(bool serves);

}  // namespace sticky::runtime
