// Isolation, as the runtime sees it: objects that a policy names, random samples, and triage.
#pragma once

#include "config/policy.h"
#include "heap/heap.h"
#include "isolate/known_sites.h"

namespace sticky::isolate {

// Reads the policy that the options name, before the heap starts and so without malloc. Returns
// how many sites want a tag of their own.
size_t start();

// How the heap is to keep isolated objects on their own pages. After start().
heap::Isolation isolation();

// Whether every allocation must be shown to allocate_if_named.
bool watches_sites();

// True if a rule or triage claims this allocation. `result` is then the object, or null. `stack`
// is as for known_domain.
bool allocate_if_named(const heap::Request& request, uintptr_t caller, void*& result,
                       uintptr_t stack);

// An object on guard pages, or null if the ordinary heap should serve this request after all.
void* allocate_sample(const heap::Request& request);

// An isolated object, from the domain back end if there are no guard pages for it. Null if memory
// is exhausted.
void* allocate(const heap::Request& request, config::Isolation how);

using heap::Variable;

// `variable` must outlive the object. Null if memory is exhausted.
void* allocate_variable(size_t size, size_t alignment, config::Isolation how,
                        const Variable& variable);
void release_variable(void* pointer);

// For realloc: a new object that is isolated as `old` is. Null if memory is exhausted.
void* allocate_like(const heap::Object& old, const heap::Request& request);

// In the SIGSEGV handler. Logs a fault on closed pages that the program is to survive, and opens
// the page so that the access can be repeated. False for any other fault.
bool survive_fault(report::Fault fault);

// Around fork. This lock comes before the heap's.
void lock_all();
void unlock_all();

}  // namespace sticky::isolate
