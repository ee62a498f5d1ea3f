// The calls that glibc 2.34 moved into libc from libdl and libpthread. To import one would tie the
// library to the glibc that it was built with, or else load those two into every process. So each
// has a hidden definition here, which passes the call on.
#include <cerrno>

#include "os/libc.h"

using namespace sticky;
using os::next_libc;

namespace {

// Before 2.34 they are missing until the library's constructor has run.
template <typename Result, typename... Arguments>
Result pass_on(const char* name, Result otherwise, Arguments... arguments) {
  auto* const function = reinterpret_cast<Result (*)(Arguments...)>(os::libc_symbol(name));
  return function != nullptr ? function(arguments...) : otherwise;
}

// The heap asks for its key at the first allocation, which may be earlier. It gets a stand-in.
struct EarlyKey {
  static constexpr unsigned kStandIn = 1U << 30;

  void (*destructor)(void*);
  unsigned real;
  bool is_made;
};
STICKY_SEALED os::Sealed<EarlyKey> early_key{};

// After the library's constructor, which has the higher priority.
__attribute__((constructor)) void make_early_key() {
  if (early_key.destructor == nullptr) return;
  const int error = pass_on("pthread_key_create", ENOSYS, &early_key.real, early_key.destructor);
  store_release(early_key.is_made, error == 0);
}

}  // namespace

#define STICKY_STAND_IN(result, name, ...)                          \
  STICKY_HIDDEN result stand_in_##name(__VA_ARGS__) __asm__(#name); \
  __attribute__((used)) result stand_in_##name(__VA_ARGS__)

STICKY_STAND_IN(int, dlclose, void* handle) { return pass_on("dlclose", -1, handle); }

STICKY_STAND_IN(char*, dlerror) { return pass_on<char*>("dlerror", nullptr); }

// This one has not moved. But a sanitizer wraps it, and allocates before its wrapper is ready.
STICKY_STAND_IN(int, dl_iterate_phdr, void* visit, void* context) {
  return pass_on("dl_iterate_phdr", 0, visit, context);
}

STICKY_STAND_IN(int, pthread_key_create, unsigned* key, void (*destructor)(void*)) {
  const int error = pass_on("pthread_key_create", ENOSYS, key, destructor);
  if (error != ENOSYS || early_key.destructor != nullptr) return error;
  early_key.destructor = destructor;
  *key = EarlyKey::kStandIn;
  return 0;
}

STICKY_STAND_IN(int, pthread_setspecific, unsigned key, const void* value) {
  if (key == EarlyKey::kStandIn && load_acquire(early_key.is_made)) key = early_key.real;
  return pass_on("pthread_setspecific", ENOSYS, key, value);
}

// These two are on the path of checked calls, and so are looked up only once. A record is taken off
// in the same call that put it on, so the constructor does not come between.

// NOLINTNEXTLINE(bugprone-reserved-identifier)
STICKY_STAND_IN(void, _pthread_cleanup_push, void* record, void (*action)(void*), void* argument) {
  if (next_libc.push_cleanup != nullptr) next_libc.push_cleanup(record, action, argument);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier)
STICKY_STAND_IN(void, _pthread_cleanup_pop, void* record, int run) {
  if (next_libc.pop_cleanup != nullptr) next_libc.pop_cleanup(record, run);
}
