// popen allocates under a lock that fork, from glibc 2.41 on, takes after the last prepare handler.
#include "define.h"
#include "next.h"
#include "runtime/fork.h"

using namespace sticky;

STICKY_DEFINE(void*, popen, const char* command, const char* mode) {
  const runtime::ForkBarrier barrier;
  return preload::Next("popen").as<void*(const char*, const char*)>()(command, mode);
}
