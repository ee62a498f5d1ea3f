// What is known of a slot, in 16 bits away from user memory: its slack, which is the slot's size
// less the object's, and whether that object was freed.
#pragma once

#include "os/compiler.h"

namespace sticky::heap {

using SlotState = uint16_t;

constexpr SlotState kFreedBit = 0x8000;
constexpr SlotState kNeverUsed = 0xffff;
constexpr size_t kSlackLimit = kNeverUsed - kFreedBit;

constexpr bool is_live(SlotState state) { return state < kFreedBit; }
constexpr size_t slack_of(SlotState state) { return state % kFreedBit; }

}  // namespace sticky::heap
