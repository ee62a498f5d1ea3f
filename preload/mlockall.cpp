// mlockall, which in `alias` would create every page of the heap's 128 GiB and of its shadow.
#include "define.h"
#include "next.h"
#include "tag/carrier.h"

using namespace sticky;

STICKY_DEFINE(int, mlockall, int flags) {
  constexpr int kOnFault = 4;  // MCL_ONFAULT
  runtime::ensure_started();
  if (tag::roots.carrier == tag::Carrier::alias && flags != 0) flags |= kOnFault;
  return preload::Next("mlockall").as<int(int)>()(flags);
}
