// The few things that operator new needs of the C++ runtime, found when they are needed. A program
// that calls operator new has one loaded, and no other program should get one from us.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sticky::preload {

using NewHandler = void (*)();
// Each plugin may carry a runtime of its own. This picks the one of the code at `caller`, also for
// the thread's next calls below.
NewHandler current_new_handler(uintptr_t caller = 0);

[[noreturn]] void throw_bad_alloc();

// Null if `allocate` throws.
void* null_on_throw(void* (*allocate)(size_t, size_t), size_t size, size_t alignment);

}  // namespace sticky::preload
