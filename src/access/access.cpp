// Where the three features meet: which objects they apply to, and what free and fork do to them.
#include "access/access.h"

#include <cerrno>

#include "access/api.h"
#include "access/buffer_lock.h"
#include "access/table_lock.h"
#include "access/trap.h"
#include "access/watch.h"
#include "config/libc_checks.h"
#include "config/options.h"
#include "heap/heap.h"
#include "heap/lookup.h"
#include "os/process.h"
#include "tag/carrier.h"

namespace sticky::access {

constinit bool ever_used = false;

namespace {

// Held for every change. It comes before the heap's locks; checks and faults never take it.
constinit os::Lock changes;
constinit int forking_process = 0;

bool can_enforce() {
  return config::options.mode != config::Mode::off &&
         (tag::roots.carrier != tag::Carrier::mte || tag::roots.synchronous);
}

bool can_lock() { return can_enforce() && tag::roots.carrier != tag::Carrier::redzone; }

// The live heap object that holds the whole range, and that `pointer` may be used for.
int find_object(uintptr_t pointer, size_t size, heap::Object& object) {
  if (!heap::find(pointer, object)) {
    const bool has_base_heap = config::options.mode == config::Mode::targeted;
    return has_base_heap && pointer != 0 ? ENOTSUP : EINVAL;
  }
  const size_t offset = pointer - object.start;  // huge if the tags differ
  const bool valid = !object.freed && object.storage == report::Storage::heap &&
                     offset <= object.size && size <= object.size - offset &&
                     !buffer_lock::is_revoked(pointer);
  return valid ? 0 : EINVAL;
}

bool is_locked(const heap::Object& object) {
  buffer_lock::Pointers pointers{};
  return buffer_lock::find(object.start, pointers);
}

bool is_marked(const heap::Object& object) {
  return permissions::any_shared(range_of(object)) || watches::any_in(object) || is_locked(object);
}

// Runs `change`, and keeps the object pinned exactly while free has something to undo.
template <typename Change>
int change_object(const heap::Object& object, Change change) {
  store_release(ever_used, true);
  const bool was_marked = is_marked(object);
  const int error = change();
  if (is_marked(object) != was_marked) was_marked ? heap::unpin(object) : heap::pin(object);
  return error;
}

template <typename Change>
int change_range(bool supported, uintptr_t pointer, size_t size, Change change) {
  if (!supported) return ENOTSUP;
  if (size == 0) return EINVAL;
  const os::Locked locked(changes);
  heap::Object object;
  if (const int error = find_object(pointer, size, object)) return error;
  return change_object(object, [&] { return change(object); });
}

Range untagged_range(uintptr_t pointer, size_t size) {
  return {tag::untagged(pointer), tag::untagged(pointer) + size};
}

// Leaves `object` as it is without the lock.
int unlock_object(const buffer_lock::Pointers& pointers, heap::Object& object) {
  heap::find(pointers.revoked, object);
  const int error = change_object(object, [&] { return buffer_lock::unlock(pointers); });
  heap::find(pointers.revoked, object);
  return error;
}

}  // namespace

int share(uintptr_t pointer, size_t size) {
  return change_range(can_enforce(), pointer, size, [&](const heap::Object& /*object*/) {
    config::add_libc_detour(config::Detour::permissions);
    config::add_libc_detour(config::Detour::readers);
    return permissions::share(untagged_range(pointer, size));
  });
}

int unshare(uintptr_t pointer, size_t size) {
  return change_range(can_enforce(), pointer, size, [&](const heap::Object& /*object*/) {
    return permissions::unshare(untagged_range(pointer, size));
  });
}

int grant(unsigned compartment, uintptr_t pointer, size_t size, Permission permission) {
  return change_range(can_enforce(), pointer, size, [&](const heap::Object& /*object*/) {
    return permissions::grant(compartment, untagged_range(pointer, size), permission);
  });
}

int enter(unsigned compartment, Entry entry) {
  if (!can_enforce()) return ENOTSUP;
  if (const int error = permissions::enter(compartment, entry); error != EAGAIN) return error;
  const os::Locked locked(changes);
  store_release(ever_used, true);
  const int error = permissions::prepare(compartment);
  return error != 0 ? error : permissions::enter(compartment, entry);
}

int leave(Entry entry) { return can_enforce() ? permissions::leave(entry) : ENOTSUP; }

int lock_buffer(uintptr_t pointer, uintptr_t& result) {
  if (!can_lock()) return ENOTSUP;
  const os::Locked locked(changes);
  heap::Object object;
  if (const int error = find_object(pointer, 0, object)) return error;
  if (pointer != object.start || is_locked(object)) return EINVAL;
  if (watches::any_in(object)) return EBUSY;
  config::add_libc_detour(config::Detour::readers);
  return change_object(object, [&] { return buffer_lock::lock(object, result); });
}

int unlock_buffer(uintptr_t pointer, uintptr_t& result) {
  if (!can_lock()) return ENOTSUP;
  const os::Locked locked(changes);
  buffer_lock::Pointers pointers{};
  if (!buffer_lock::find(pointer, pointers) || pointer != pointers.working) return EINVAL;
  result = pointers.revoked;
  heap::Object object;
  return unlock_object(pointers, object);
}

bool can_watch() { return can_enforce() && trap::is_supported(); }

int watch(uintptr_t pointer, size_t size, WatchCallback* callback, void* context) {
  return change_range(can_watch(), pointer, size, [&](const heap::Object& object) {
    return is_locked(object) ? EBUSY
                             : watches::add({pointer, pointer + size}, object, callback, context);
  });
}

int unwatch(uintptr_t pointer, size_t size) {
  return change_range(can_watch(), pointer, size, [&](const heap::Object& /*object*/) {
    return watches::remove({pointer, pointer + size});
  });
}

bool report_if_locked(uintptr_t pointer, size_t size, bool is_write, const char* call) {
  return size != 0 &&
         buffer_lock::report_if_revoked(
             pointer, {.access = is_write ? report::Access::write : report::Access::read,
                       .length = size,
                       .found_by = call});
}

bool check_range(uintptr_t pointer, size_t size, bool is_write, const char* call) {
  // A revoked pointer has no room, or its pages are closed. Asking that first takes no lock.
  if (buffer_lock::any() && heap::remaining(pointer) == 0 &&
      report_if_locked(pointer, size, is_write, call))
    return false;
  return permissions::check(pointer, size, is_write, call);
}

bool has_own_pages(const heap::Object& object) {
  return heap::span_at(object.start)->kind != heap::SpanKind::slab;
}

bool has_marks(const heap::Object& object) {
  const os::Locked locked(changes);
  return is_marked(object);
}

bool before_release(uintptr_t& pointer, heap::Object& object) {
  if (buffer_lock::report_if_revoked(pointer, {.access = report::Access::free})) return false;
  if (pointer != object.start) return true;  // for the caller to report

  const os::Locked locked(changes);
  buffer_lock::Pointers pointers{};
  if (buffer_lock::find(pointer, pointers)) {
    if (unlock_object(pointers, object) != 0) return false;
    pointer = object.start;
  }
  change_object(object, [&] {
    watches::drop(object);
    permissions::drop(range_of(object));
    return 0;
  });
  return true;
}

bool handle_fault(void* siginfo, void* context) {
  auto& info = *static_cast<siginfo_t*>(siginfo);
  auto& registers = *static_cast<ucontext_t*>(context);
  if (!in_use() || info.si_code <= 0) return false;
#if defined(__aarch64__)
  if (permissions::handle_probe_fault(address_of(info.si_addr), context)) {
    registers.uc_mcontext.pc += sizeof(uint32_t);
    return true;
  }
#endif
  if (watches::handle_fault(info, registers)) return true;
  buffer_lock::report_if_revoked(address_of(info.si_addr), {.context = context});
  return false;
}

bool handle_trap(void* siginfo, void* context) {
  return watches::handle_trap(*static_cast<siginfo_t*>(siginfo),
                              *static_cast<ucontext_t*>(context));
}

void lock_all() {
  changes.lock();
  if (in_use()) forking_process = os::process_id();
}

void unlock_all() {
  if (in_use() && os::process_id() != forking_process) {
    TableGuard::reset_in_child();
    watches::resume_in_child();
  }
  changes.unlock();
}

}  // namespace sticky::access
