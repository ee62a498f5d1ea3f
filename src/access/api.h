// The calls of stickymalloc.h. Each returns 0 or an errno value, and changes nothing if it fails.
#pragma once

#include "access/permissions.h"
#include "access/watch_table.h"

namespace sticky::access {

int share(uintptr_t pointer, size_t size);
int unshare(uintptr_t pointer, size_t size);
int grant(unsigned compartment, uintptr_t pointer, size_t size, Permission permission);
int enter(unsigned compartment, Entry entry);
int leave(Entry entry);

int lock_buffer(uintptr_t pointer, uintptr_t& result);
int unlock_buffer(uintptr_t pointer, uintptr_t& result);

bool can_watch();
int watch(uintptr_t pointer, size_t size, WatchCallback* callback, void* context);
int unwatch(uintptr_t pointer, size_t size);

}  // namespace sticky::access
