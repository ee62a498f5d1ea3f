// fork and its kin, so that in `alias` they can fail before there is a child without a heap.
#include "runtime/fork.h"

#include <cerrno>

#include "define.h"
#include "next.h"

using namespace sticky;
using preload::Next;

namespace {

template <typename... Arguments>
int fork_by(Next which, Arguments... arguments) {
  auto* const next = which.as<int(Arguments...)>();
  if (next == nullptr) {
    errno = ENOSYS;
    return -1;
  }
  auto call = [&] { return next(arguments...); };
  return runtime::with_child_heap(
      [](void* closure) { return (*static_cast<decltype(call)*>(closure))(); }, &call);
}

using Handler = void (*)();

}  // namespace

STICKY_DEFINE(int, fork) { return fork_by(Next("fork")); }

STICKY_DEFINE(int, daemon, int keep_directory, int keep_streams) {
  return fork_by(Next("daemon"), keep_directory, keep_streams);
}

STICKY_DEFINE(int, forkpty, int* master, char* name, const void* settings, const void* window) {
  return fork_by(Next("forkpty"), master, name, settings, window);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier)
STICKY_DEFINE(int, _Fork) {
  auto* const next = Next("_Fork").as<int()>();
  return next != nullptr ? runtime::fork_without_handlers(next) : fork_by(Next("fork"));
}

// What pthread_atfork calls. The program's handlers may allocate, so ours have to be inside them.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
STICKY_DEFINE(int, __register_atfork, Handler prepare, Handler parent, Handler child,
              void* module) {
  auto* const next = Next("__register_atfork").as<int(Handler, Handler, Handler, void*)>();
  if (next == nullptr) return ENOSYS;
  runtime::register_fork_handlers();
  const runtime::HandlerListTurn turn;
  return next(prepare, parent, child, module);
}
