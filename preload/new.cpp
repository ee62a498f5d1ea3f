// Operator new and delete.
//
// The standard defines most forms by the basic ones, so a program may replace just those. If it has
// replaced any, ours call each other as the standard says, and claim nothing about size or origin.
#include <algorithm>
#include <bit>
#include <new>

#include "cxx_runtime.h"
#include "front.h"
#include "runtime/allocate.h"
#include "runtime/routes.h"

using namespace sticky;
using namespace sticky::preload;
using heap::Origin;
using runtime::routes;
using std::align_val_t;
using std::nothrow_t;

namespace {

// The definition that the loader chose, which the compiler must not take for the one below.
template <typename Function>
STICKY_INLINE Function* global(Function* function) {
  asm("" : "+r"(function));
  return function;
}

using New = void*(size_t);
using AlignedNew = void*(size_t, align_val_t);
using Delete = void(void*);
using AlignedDelete = void(void*, align_val_t);

// Whether the program has replaced any operator new or delete, or malloc, on which they are built.
enum class Operators : uint8_t { unknown, behind_malloc, replaced, ours };
constinit Operators operators = Operators::unknown;
STICKY_COLD bool find_whether_replaced();

STICKY_INLINE bool known_to_be_ours() {
  return STICKY_LIKELY(load_relaxed(operators) == Operators::ours);
}

// Enough for the basic two, which no other form can replace.
STICKY_INLINE bool malloc_is_known_to_be_ours() {
  return STICKY_LIKELY(load_relaxed(operators) >= Operators::replaced);
}

bool replaced() {
  const Operators known = load_relaxed(operators);
  return known == Operators::unknown ? find_whether_replaced() : known != Operators::ours;
}

void* try_new(size_t size, size_t alignment, Origin origin, runtime::Site caller) {
  if (!std::has_single_bit(alignment)) return nullptr;
  const heap::Request request{.size = size,
                              .alignment = std::max(alignment, heap::kMinAlignment),
                              .origin = replaced() ? Origin::unknown : origin};
  return front::exists() ? front::allocate(request) : runtime::allocate(request, caller);
}

STICKY_NOINLINE void* new_or_throw(size_t size, size_t alignment, Origin origin,
                                   runtime::Site caller) {
  for (;;) {
    if (void* const object = try_new(size, alignment, origin, caller)) return object;
    const NewHandler handler = current_new_handler(caller.caller);
    if (handler == nullptr) throw_bad_alloc();
    handler();
  }
}

// The throwing forms, as the loader chose them. An alignment of 0 means the forms without one.

void* global_new(size_t size, size_t alignment) {
  return alignment == 0 ? global<New>(operator new)(size)
                        : global<AlignedNew>(operator new)(size, align_val_t{alignment});
}

void* global_array_new(size_t size, size_t alignment) {
  return alignment == 0 ? global<New>(operator new[])(size)
                        : global<AlignedNew>(operator new[])(size, align_val_t{alignment});
}

void global_delete(void* pointer, size_t alignment) {
  alignment == 0 ? global<Delete>(operator delete)(pointer)
                 : global<AlignedDelete>(operator delete)(pointer, align_val_t{alignment});
}

void global_array_delete(void* pointer, size_t alignment) {
  alignment == 0 ? global<Delete>(operator delete[])(pointer)
                 : global<AlignedDelete>(operator delete[])(pointer, align_val_t{alignment});
}

STICKY_NOINLINE void* array_new(size_t size, size_t alignment, runtime::Site caller) {
  if (replaced()) return global_new(size, alignment);
  return new_or_throw(size, std::max<size_t>(alignment, 1), Origin::array_new, caller);
}

void* new_or_null(size_t size, size_t alignment, Origin origin, runtime::Site caller) {
  if (!replaced()) {
    void* const object = try_new(size, std::max<size_t>(alignment, 1), origin, caller);
    if (object != nullptr || current_new_handler(caller.caller) == nullptr) return object;
  }
  return null_on_throw(origin == Origin::array_new ? global_array_new : global_new, size,
                       alignment);
}

STICKY_NOINLINE void release(void* pointer, size_t size, size_t alignment, Origin origin) {
  if (pointer == nullptr) return;
  if (front::exists()) return front::release(pointer);
  runtime::release(pointer,
                   {.call = origin == Origin::array_new ? "operator delete[]" : "operator delete",
                    .origin = replaced() ? Origin::unknown : origin,
                    .size = size,
                    .alignment = std::max<size_t>(alignment, 1)});
}

constexpr size_t kUnsized = runtime::kUnknownSize;

constexpr size_t bytes(align_val_t alignment) { return static_cast<size_t>(alignment); }

// The general calls of the forms that have an entry point.

STICKY_NOINLINE void* slow_new(size_t size, uintptr_t caller) {
  return new_or_throw(size, 1, Origin::scalar_new, STICKY_SITE(caller));
}

void* slow_array_new(size_t size, uintptr_t caller) {
  return array_new(size, 0, STICKY_SITE(caller));
}

template <Origin origin>
void* slow_new_or_null(size_t size, uintptr_t caller) {
  return new_or_null(size, 0, origin, STICKY_SITE(caller));
}

// Any form but the basic two. `next` is the one that the standard defines it by.
STICKY_NOINLINE void delete_by(void* pointer, size_t size, size_t alignment, Origin origin,
                               void (*next)(void*, size_t)) {
  replaced() ? next(pointer, alignment) : release(pointer, size, alignment, origin);
}

template <Origin origin, bool Sized, void (*next)(void*, size_t)>
STICKY_INLINE void delete_quickly(void* pointer, size_t size = 0) {
  const auto slowly = [](void* block, size_t claimed) {
    delete_by(block, Sized ? claimed : kUnsized, 0, origin, next);
  };
  known_to_be_ours() ? (Sized ? routes.release_sized : routes.release)(pointer, size, slowly)
                     : slowly(pointer, size);
}

STICKY_INLINE void* new_quickly(size_t size, uintptr_t caller, heap::AllocateOtherwise* slowly) {
  return known_to_be_ours() ? routes.allocate(size, caller, slowly) : slowly(size, caller);
}

}  // namespace

// NOLINTBEGIN(misc-new-delete-overloads,cert-dcl54-cpp,hicpp-new-delete-operators)

STICKY_EXPORT void* operator new(size_t size) {
  return malloc_is_known_to_be_ours() ? routes.allocate(size, STICKY_CALLER(), slow_new)
                                      : slow_new(size, STICKY_CALLER());
}
STICKY_EXPORT void* operator new[](size_t size) {
  return new_quickly(size, STICKY_CALLER(), slow_array_new);
}
STICKY_EXPORT void* operator new(size_t size, align_val_t alignment) {
  return new_or_throw(size, bytes(alignment), Origin::scalar_new, STICKY_CALLER());
}
STICKY_EXPORT void* operator new[](size_t size, align_val_t alignment) {
  return array_new(size, bytes(alignment), STICKY_CALLER());
}
STICKY_EXPORT void* operator new(size_t size, const nothrow_t&) noexcept {
  return new_quickly(size, STICKY_CALLER(), slow_new_or_null<Origin::scalar_new>);
}
STICKY_EXPORT void* operator new[](size_t size, const nothrow_t&) noexcept {
  return new_quickly(size, STICKY_CALLER(), slow_new_or_null<Origin::array_new>);
}
STICKY_EXPORT void* operator new(size_t size, align_val_t alignment, const nothrow_t&) noexcept {
  return new_or_null(size, bytes(alignment), Origin::scalar_new, STICKY_CALLER());
}
STICKY_EXPORT void* operator new[](size_t size, align_val_t alignment, const nothrow_t&) noexcept {
  return new_or_null(size, bytes(alignment), Origin::array_new, STICKY_CALLER());
}

STICKY_EXPORT void operator delete(void* pointer) noexcept {
  const auto slowly = [](void* block, size_t) { release(block, kUnsized, 0, Origin::scalar_new); };
  malloc_is_known_to_be_ours() ? routes.release(pointer, 0, slowly) : slowly(pointer, 0);
}
STICKY_EXPORT void operator delete(void* pointer, size_t size) noexcept {
  delete_quickly<Origin::scalar_new, true, global_delete>(pointer, size);
}
STICKY_EXPORT void operator delete(void* pointer, align_val_t alignment) noexcept {
  release(pointer, kUnsized, bytes(alignment), Origin::scalar_new);
}
STICKY_EXPORT void operator delete(void* pointer, size_t size, align_val_t alignment) noexcept {
  delete_by(pointer, size, bytes(alignment), Origin::scalar_new, global_delete);
}
STICKY_EXPORT void operator delete(void* pointer, const nothrow_t&) noexcept {
  delete_by(pointer, kUnsized, 0, Origin::scalar_new, global_delete);
}
STICKY_EXPORT void operator delete(void* pointer, align_val_t alignment,
                                   const nothrow_t&) noexcept {
  delete_by(pointer, kUnsized, bytes(alignment), Origin::scalar_new, global_delete);
}

STICKY_EXPORT void operator delete[](void* pointer) noexcept {
  delete_quickly<Origin::array_new, false, global_delete>(pointer);
}
STICKY_EXPORT void operator delete[](void* pointer, align_val_t alignment) noexcept {
  delete_by(pointer, kUnsized, bytes(alignment), Origin::array_new, global_delete);
}
STICKY_EXPORT void operator delete[](void* pointer, size_t size) noexcept {
  delete_quickly<Origin::array_new, true, global_array_delete>(pointer, size);
}
STICKY_EXPORT void operator delete[](void* pointer, size_t size, align_val_t alignment) noexcept {
  delete_by(pointer, size, bytes(alignment), Origin::array_new, global_array_delete);
}
STICKY_EXPORT void operator delete[](void* pointer, const nothrow_t&) noexcept {
  delete_by(pointer, kUnsized, 0, Origin::array_new, global_array_delete);
}
STICKY_EXPORT void operator delete[](void* pointer, align_val_t alignment,
                                     const nothrow_t&) noexcept {
  delete_by(pointer, kUnsized, bytes(alignment), Origin::array_new, global_array_delete);
}

// NOLINTEND(misc-new-delete-overloads,cert-dcl54-cpp,hicpp-new-delete-operators)

// The linker's bounds of this library.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" STICKY_HIDDEN const char __ehdr_start[], _end[];

namespace {

template <typename Function>
bool is_ours(Function* function) {
  const auto address = reinterpret_cast<uintptr_t>(global(function));
  return address >= address_of(__ehdr_start) && address < address_of(_end);
}

bool find_whether_replaced() {
  const bool ours = is_ours<New>(operator new) && is_ours<New>(operator new[]) &&
                    is_ours<AlignedNew>(operator new) && is_ours<AlignedNew>(operator new[]) &&
                    is_ours<Delete>(operator delete) && is_ours<Delete>(operator delete[]) &&
                    is_ours<AlignedDelete>(operator delete) &&
                    is_ours<AlignedDelete>(operator delete[]) &&
                    is_ours<void*(size_t, const nothrow_t&)>(operator new) &&
                    is_ours<void*(size_t, const nothrow_t&)>(operator new[]);
  const Operators found = front::exists() ? Operators::behind_malloc
                          : ours          ? Operators::ours
                                          : Operators::replaced;
  store_relaxed(operators, found);
  return found != Operators::ours;
}

}  // namespace
