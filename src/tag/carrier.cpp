#include "tag/carrier.h"

#include "tag/pattern.h"

namespace sticky::tag {

STICKY_SEALED os::Sealed<CarrierRoots> roots{};

void choose_carrier(Carrier carrier, bool repeated_guard_byte) {
  roots.carrier = carrier;
  roots.repeated_guard_byte = repeated_guard_byte;
  roots.wipe = draw_pattern();
}

}  // namespace sticky::tag
