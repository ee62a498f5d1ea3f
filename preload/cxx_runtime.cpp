#include "cxx_runtime.h"

#include <dlfcn.h>
#include <unwind.h>

#include <csignal>

#include "os/process.h"
#include "os/text.h"
#include "report/modules.h"

namespace sticky::preload {
namespace {

STICKY_TLS uintptr_t user;

template <typename Symbol>
Symbol* find(const char* name) {
  void* symbol = dlsym(RTLD_DEFAULT, name);
  // A plugin's runtime is loaded, but not in the global scope.
  report::Module plugin;
  for (const char* const file : {report::find_module(user, plugin) ? plugin.name : "",
                                 "libstdc++.so.6", "libc++.so.1", "libc++_shared.so"}) {
    void* const library = symbol == nullptr ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (library == nullptr) continue;
    symbol = dlsym(library, name);
    dlclose(library);
  }
  dlerror();  // the program must not see our failures
  return reinterpret_cast<Symbol*>(symbol);
}

template <typename Symbol>
Symbol* require(const char* name) {
  if (auto* const symbol = find<Symbol>(name)) return symbol;
  os::say("operator new is out of memory, and no C++ runtime was found to throw std::bad_alloc");
  os::die_by(SIGABRT);
}

}  // namespace

NewHandler current_new_handler(uintptr_t caller) {
  // The nothrow forms call the others.
  report::Module own;
  if (!report::find_module(reinterpret_cast<uintptr_t>(&throw_bad_alloc), own) ||
      !own.holds(caller))
    user = caller;
  auto* const get = find<NewHandler()>("_ZSt15get_new_handlerv");
  return get != nullptr ? get() : nullptr;
}

// A static runtime has only what its own operator new uses, so the object is made as that does.
void throw_bad_alloc() {
  constexpr size_t kFirstVirtual = 2;
  void** const object = require<void**(size_t)>("__cxa_allocate_exception")(sizeof(void*));
  *object = static_cast<void*>(require<void*>("_ZTVSt9bad_alloc") + kFirstVirtual);
  require<void(void**, void*, void*)>("__cxa_throw")(object, require<void>("_ZTISt9bad_alloc"),
                                                     nullptr);
  __builtin_unreachable();
}

// What the compiler refers to for the catch in cxx_catch.cpp. These are hidden, and pass each call
// on.

STICKY_HIDDEN _Unwind_Reason_Code
personality(int version, _Unwind_Action actions, uint64_t kind, _Unwind_Exception* exception,
            _Unwind_Context* context) __asm__("__gxx_personality_v0");
STICKY_HIDDEN void* begin_catch(void* exception) __asm__("__cxa_begin_catch");
STICKY_HIDDEN void end_catch() __asm__("__cxa_end_catch");

_Unwind_Reason_Code personality(int version, _Unwind_Action actions, uint64_t kind,
                                _Unwind_Exception* exception, _Unwind_Context* context) {
  return require<decltype(personality)>("__gxx_personality_v0")(version, actions, kind, exception,
                                                                context);
}

void* begin_catch(void* exception) {
  return require<decltype(begin_catch)>("__cxa_begin_catch")(exception);
}

void end_catch() { require<decltype(end_catch)>("__cxa_end_catch")(); }

}  // namespace sticky::preload

#if defined(__GLIBCXX__)
// Without optimisation, string_view keeps calls of this that can never happen. It is not exported.
// NOLINTNEXTLINE(cert-dcl58-cpp)
void std::__throw_out_of_range_fmt(const char* /*format*/, ...) { __builtin_trap(); }
#endif
