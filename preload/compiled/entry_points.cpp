// The plain functions that code built by sticky-cc calls.

#include "runtime/compiled/frames.h"
#include "runtime/compiled/modules.h"
#include "runtime/compiled/slots.h"
#include "runtime/startup.h"

namespace sticky::runtime {

extern "C" {

STICKY_EXPORT void* __sticky_alloca(abi::Frame* frame, size_t size, size_t alignment,
                                    const char* label, uint32_t declaration) {
  return allocate_in_frame(*frame, size, alignment, label,
                           std::bit_cast<abi::Declaration>(declaration));
}

STICKY_EXPORT abi::Slot* __sticky_declare(abi::Frame* frame, size_t size, size_t alignment,
                                          const char* label, uint32_t declaration) {
  return &declare_in_frame(*frame, size, alignment, label,
                           std::bit_cast<abi::Declaration>(declaration));
}

STICKY_EXPORT void __sticky_open(abi::Slot* slot) { open_scope(*slot); }

STICKY_EXPORT void __sticky_close(abi::Slot* slot) { close_scope(*slot); }

STICKY_EXPORT void* __sticky_isolate(abi::Frame* frame, size_t size, size_t alignment,
                                     const isolate::Variable* variable, uint32_t flags) {
  ensure_started();
  return isolate_in_frame(*frame, size, alignment, *variable, flags);
}

STICKY_EXPORT void __sticky_release(abi::Frame* frame, const abi::Slot* mark) {
  release_frame(*frame, mark);
}

// Passes on the caller's stack pointer: the frames that a longjmp left lie just below it.
STICKY_EXPORT void __sticky_landed() { release_isolated_below(address_of(__builtin_dwarf_cfa())); }

STICKY_EXPORT void __sticky_register(uint32_t version, uint32_t features, abi::ModuleState* state,
                                     const abi::Global* begin, const abi::Global* end) {
  register_module(version, features, *state, {begin, end});
}

STICKY_EXPORT void __sticky_unregister(abi::ModuleState* state) { unregister_module(*state); }

}  // extern "C"

}  // namespace sticky::runtime
