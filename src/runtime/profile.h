// Heap profiles, for profile=DIR: a sample of the live objects, and the stacks that allocated them.
#pragma once

#include "runtime/routes.h"

namespace sticky::runtime::profile {

extern STICKY_HIDDEN bool has_begun;
STICKY_INLINE bool is_on() { return STICKY_UNLIKELY(has_begun); }

// Once, during start-up. If there is to be a profile, puts entry points that count bytes in front
// of the chosen ones.
void start(bool serves, Routes& chosen);

// The rest are for the general calls, while is_on(). An object leaves the profile before it is
// freed, since another thread may then get its address. `object` may be null, or any pointer for
// forget().
void* count(void* object, size_t size);
void forget(const void* object);

// Writes a profile to `path`, or if that is null to a new file in the folder. Says so if it cannot.
bool write(const char* reason, const char* path = nullptr);

}  // namespace sticky::runtime::profile
