// The one flag that the checked libc calls test before they take their shortest way.
#pragma once

#include "os/compiler.h"

namespace sticky::config {

// Reasons to take the general path. That path decides for itself what to check, so damage to the
// flag cannot switch off the checks of memcpy and its kin.
enum class Detour : uint8_t {
  libc_unknown = 1,  // libc's own functions have not been found yet
  checks_off = 2,
  readers = 4,      // strlen and its kin are checked too; this one does not concern other calls
  permissions = 8,  // a range has been shared between compartments
};

STICKY_HIDDEN inline constinit uint8_t libc_detours = static_cast<uint8_t>(Detour::libc_unknown);

template <typename... Reasons>
STICKY_INLINE bool has_libc_detour(Reasons... reasons) {
  return (load_acquire(libc_detours) & (static_cast<uint8_t>(reasons) | ...)) != 0;
}

inline void add_libc_detour(Detour reason) {
  __atomic_or_fetch(&libc_detours, static_cast<uint8_t>(reason), __ATOMIC_RELEASE);
}

inline void remove_libc_detour(Detour reason) {
  __atomic_and_fetch(&libc_detours, ~static_cast<uint8_t>(reason), __ATOMIC_RELEASE);
}

}  // namespace sticky::config
