#include "next.h"

#include <unistd.h>

#include "front.h"

namespace sticky::preload {
namespace {

// Another library's IFUNC resolver may call us before the loader has relocated us.
bool is_relocated() {
  char*** imported = &environ;
  settle(imported);
  return imported != nullptr;
}

}  // namespace

STICKY_SEALED os::Sealed<Next::Table> Next::table_{};

void Next::find_all() {
  for (size_t i = 0; i < std::size(kNames); i++) table_.functions[i] = find(i);
  store_release(table_.filled, true);
}

void* Next::find(size_t index) {
  if (!is_relocated()) return nullptr;
  const char* const name = kNames[index];
  if (index < kFirstReplaced) return os::hidden_symbol(name);
  void* const other = runtime::leaves_heap() ? os::hidden_symbol(name) : nullptr;
  return other == nullptr && runtime::base_heap.has_front ? front::stand_in_for(name) : other;
}

}  // namespace sticky::preload
