// Stack objects that the library makes for compiled code: those whose size is known only at run
// time, those that a policy names, and all under -fsticky=lifetime. They are chained to a Frame on
// the ordinary stack.
#pragma once

#include "isolate/isolate.h"
#include "runtime/compiled/abi.h"

namespace sticky::runtime {

// __sticky_alloca
void* allocate_in_frame(abi::Frame& frame, size_t size, size_t alignment, const char* label,
                        abi::Declaration declaration);

// __sticky_declare: the same in a resting slot. The object is not in scope yet.
abi::Slot& declare_in_frame(abi::Frame& frame, size_t size, size_t alignment, const char* label,
                            abi::Declaration declaration);

// __sticky_open and __sticky_close. Out of scope, an object is all guard bytes and has no room.
void open_scope(abi::Slot& slot);
void close_scope(abi::Slot& slot);

// __sticky_damaged: the guard bytes behind an object that is ending are not as they were.
STICKY_COLD void report_damage(const abi::Slot& slot, bool has_protector);

// __sticky_isolate. `flags` are abi::IsolationFlag.
void* isolate_in_frame(abi::Frame& frame, size_t size, size_t alignment,
                       const isolate::Variable& variable, uint32_t flags);

// __sticky_release: ends the objects made since frame.newest was `mark`.
void release_frame(abi::Frame& frame, const abi::Slot* mark);

// __sticky_landed, which follows setjmp in code built with a policy, is release_isolated_below.

}  // namespace sticky::runtime
