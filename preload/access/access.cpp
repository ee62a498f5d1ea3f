// Byte permissions, buffer locks and watches: the C API, and what -fsticky=access code reads.
#include <cerrno>

#include "access/access.h"
#include "access/api.h"
#include "access/view.h"
#include "config/options.h"
#include "heap/lookup.h"
#include "isolate/isolate.h"
#include "os/libc.h"
#include "runtime/allocate.h"
#include "runtime/signals/signals.h"
#include "runtime/startup.h"
#include "stickymalloc.h"

extern "C" {
// NOLINTNEXTLINE(bugprone-reserved-identifier): only the compiler uses it
STICKY_EXPORT STICKY_TLS char* __sticky_access_view = nullptr;
}

namespace sticky::access {
namespace {

// Turns the errno value that `function` gives into the result of a C call.
template <typename Function, typename... Arguments>
int call(Function function, Arguments&&... arguments) {
  runtime::ensure_started();
  const int error = function(arguments...);
  __sticky_access_view = own_view;
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}

void* exchange_pointer(int (*exchange)(uintptr_t, uintptr_t&), void* pointer) {
  uintptr_t result = 0;
  return call(exchange, address_of(pointer), result) == 0 ? pointer_to(result) : nullptr;
}

int move_to_own_pages(uintptr_t pointer, uintptr_t& result) {
  if (config::options.mode == config::Mode::off) return ENOTSUP;
  heap::Object old;
  if (!heap::find(pointer, old) || old.freed || old.start != pointer ||
      old.storage != report::Storage::heap)
    return EINVAL;
  result = pointer;
  if (has_own_pages(old)) return 0;
  if (has_marks(old)) return EBUSY;
  const size_t alignment = std::min(pointer & -pointer, os::page_size());
  result = address_of(isolate::allocate({old.size, alignment, old.origin}, {}));
  heap::Object moved;
  if (!heap::find(result, moved)) return ENOMEM;
  const bool succeeded = has_own_pages(moved);
  if (succeeded) os::copy_bytes(pointer_to(result), pointer_to(pointer), old.size);
  runtime::release(pointer_to(succeeded ? pointer : result), {"sticky_own_pages", old.origin});
  return succeeded ? 0 : ENOMEM;
}

}  // namespace

extern "C" {

STICKY_EXPORT int sticky_share(void* p, size_t n) { return call(share, address_of(p), n); }

STICKY_EXPORT int sticky_unshare(void* p, size_t n) { return call(unshare, address_of(p), n); }

STICKY_EXPORT int sticky_grant(unsigned compartment, void* p, size_t n,
                               sticky_permission permission) {
  // A C caller can pass any number, which C++ would take for one of the enumerators.
  unsigned number = 0;
  __builtin_memcpy(&number, &permission, sizeof(number));
  if (number > STICKY_ACCESS_READ_WRITE) return call([] { return EINVAL; });
  return call(grant, compartment, address_of(p), n, static_cast<Permission>(number));
}

STICKY_EXPORT int sticky_compartment_enter(unsigned compartment) {
  return call(enter, compartment, Entry::outermost);
}

STICKY_EXPORT int sticky_compartment_leave() { return call(leave, Entry::outermost); }

STICKY_EXPORT int sticky_compartment_push(unsigned compartment) {
  return call(enter, compartment, Entry::nested);
}

STICKY_EXPORT int sticky_compartment_pop() { return call(leave, Entry::nested); }

STICKY_EXPORT void* sticky_buffer_lock(void* object) {
  return exchange_pointer(lock_buffer, object);
}

STICKY_EXPORT void* sticky_buffer_unlock(void* locked) {
  return exchange_pointer(unlock_buffer, locked);
}

STICKY_EXPORT int sticky_watch(void* p, size_t n, sticky_watch_fn* callback, void* context) {
  return call([=] {
    if (can_watch() && !runtime::install_trap_handler()) return ENOTSUP;
    return watch(address_of(p), n, callback, context);
  });
}

STICKY_EXPORT void* sticky_own_pages(void* object) {
  return exchange_pointer(move_to_own_pages, object);
}

STICKY_EXPORT int sticky_unwatch(void* p, size_t n) { return call(unwatch, address_of(p), n); }

}  // extern "C"

}  // namespace sticky::access
