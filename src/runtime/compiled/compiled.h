// Code built by sticky-cc, as the rest of the library sees it.
#pragma once

#include <optional>
#include <span>

#include "heap/object.h"
#include "os/lock.h"
#include "runtime/compiled/abi.h"

namespace sticky::runtime {

struct CompiledFeatures {
  bool bounds;
  bool tags;
  bool fuzzer;
};

// What the option `compiled` and the ELF notes of the modules loaded so far ask for. Runs before
// the heap starts, so without malloc.
CompiledFeatures find_compiled_features();

// Lays the guards of one module's globals and makes them known. Null if there are none.
struct GlobalTable;
GlobalTable* add_globals(std::span<const abi::Global> globals);
void remove_globals(GlobalTable& table);

// All globals that have ever been registered lie between these. Both are 0 while there are none.
extern STICKY_HIDDEN uintptr_t globals_low;
extern STICKY_HIDDEN uintptr_t globals_high;

// False if no byte of the range can be in a registered global or its guards.
STICKY_INLINE bool may_touch_globals(uintptr_t start, size_t size) {
  return start < load_relaxed(globals_high) && start + size > load_relaxed(globals_low);
}

// The registered global whose bytes or guards hold this address. Lock-free.
bool find_global(uintptr_t pointer, heap::Object& object);

// As heap::find and heap::diagnose, but they know the registered globals too. Lock-free.
bool find_object(uintptr_t pointer, heap::Object& object);
bool diagnose(uintptr_t pointer, size_t size, report::Fault& fault);

// The bytes from `pointer` to the end of its global, if it is in one: 0 in its guards.
std::optional<size_t> room_in_global(uintptr_t pointer);

// Turns the compiler's record of a variable into a report's.
void name_subject(report::Subject& subject, const char* label, abi::Declaration where);

// Guards the tables of globals, and the stack slots of threads that have ended. Held around fork.
STICKY_HIDDEN inline constinit os::Lock compiled_lock;
inline void lock_compiled() { compiled_lock.lock(); }
inline void unlock_compiled() { compiled_lock.unlock(); }

}  // namespace sticky::runtime
