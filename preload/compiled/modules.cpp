// Programs and shared libraries built by sticky-cc, as they come and go.
#include <dlfcn.h>

#include "config/libc_checks.h"
#include "config/options.h"
#include "report/modules.h"
#include "runtime/compiled/compiled.h"
#include "runtime/compiled/slots.h"
#include "runtime/startup.h"

namespace sticky::runtime {
namespace {

constinit bool said_idle = false;

// Not so if a compiled library was loaded into a program that has another malloc.
// The address of malloc itself may be that of a program's stub for it.
bool serves_malloc() {
  report::Module own;
  return report::find_module(address_of(&said_idle), own) &&
         own.holds(address_of(dlsym(RTLD_DEFAULT, "malloc_usable_size")));
}

void say_if_idle(uint32_t features) {
  if ((features & (abi::kBounds | abi::kTags | abi::kTemporal)) == 0 || load_relaxed(said_idle))
    return;
  const config::Mode mode = config::options.mode;
  const bool wants_tags = (features & (abi::kTags | abi::kTemporal)) != 0;
  const char* const tags = (features & abi::kTags) != 0 ? "tags" : "temporal";
  os::Text<240> line;
  line << "the heap checks of -fsticky=" << (wants_tags ? tags : "bounds") << " are idle: ";
  const bool has_heap = mode != config::Mode::off && mode != config::Mode::targeted;
  if (has_heap && !serves_malloc()) {
    line << "this process uses another malloc";
  } else if (!has_heap || mode == config::Mode::mte ||
             (wants_tags && mode != config::Mode::alias)) {
    line << "this process runs in mode=" << config::name_of(mode);
  } else if (!tag::roots.repeated_guard_byte) {
    line << "the code was loaded after the heap had started";
  } else {
    return;
  }
  if (has_heap && mode != config::Mode::mte && !tag::roots.repeated_guard_byte) {
    line << "; preload the library with STICKYMALLOC_OPTIONS=compiled="
         << (wants_tags ? "tags" : "bounds");
  }
  if (!__atomic_exchange_n(&said_idle, true, __ATOMIC_RELAXED)) os::say(line.view());
}

}  // namespace

// From a module's first constructor. A module whose files were built with different features calls
// it once for each set.
extern "C" STICKY_EXPORT void __sticky_register(uint32_t version, uint32_t features,
                                                abi::ModuleState& state, const abi::Global* begin,
                                                const abi::Global* end) {
  if (version != abi::kVersion) {
    os::Text<160> line;
    line << "a module was built by a sticky-cc with ABI version " << version
         << ", but this library has version " << abi::kVersion << ": rebuild it";
    os::give_up(line.view());
  }
  ensure_started();
  watch_thread_exits();
  say_if_idle(features);
  if (state.globals == nullptr) state.globals = add_globals({begin, end});
  // Beside another malloc, memcpy is not ours either, but isolated objects can still be shared.
  if (!config::options.libc_checks || ((features & abi::kAccess) != 0 && !serves_malloc()))
    state.check_copies = 1;
  if (features != 0) config::add_libc_detour(config::Detour::readers);
  if (tag::roots.carrier == tag::Carrier::alias) {
    state.shadow = tag::roots.shadow;
    state.window = tag::roots.window >> abi::kWindowShift;
    store_release(state.shadow_mask, (tag::kAliasSize / tag::kGranule) - 1);
  }
}

// From its last destructor.
extern "C" STICKY_EXPORT void __sticky_unregister(abi::ModuleState& state) {
  if (state.globals != nullptr) remove_globals(*static_cast<GlobalTable*>(state.globals));
  state.globals = nullptr;
}

}  // namespace sticky::runtime
