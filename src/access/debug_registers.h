// Watches in the CPU's debug registers, which trap their own bytes and nothing else. x86-64 has
// enough for two aligned pieces of up to 8 bytes. Elsewhere add() always fails: a tag's granule
// belongs to one object anyway. All but is_hit run under the watch table's lock.
#pragma once

#include <csignal>
#include <optional>

#include "access/watch_table.h"

namespace sticky::access::debug_registers {

struct Piece {
  Range range;  // empty while its registers are free
  Range whole;  // of its watch
  Watch watch;
  // What it held after the last access that was reported, if no other thread can have changed it.
  std::optional<uint64_t> contents;
};

constexpr size_t kPieces = 2;
extern STICKY_HIDDEN Piece pieces[kPieces];

// False, with nothing changed, if there are too few registers or the kernel does not offer them.
bool add(Range range, const Watch& watch);
void remove(Range whole);
// The descriptors that a forked child has are its parent's. This closes them, and ends no watch
// there.
void forget_in_child();

// The piece with the lowest address that overlaps `range`, or null.
Piece* first_in(Range range);

// Whether a SIGTRAP comes from one of these registers. Its address is then the piece's.
bool is_hit(const siginfo_t& info);
bool is_write(const siginfo_t& info);

// One access to all of a piece, which traps like any other.
uint64_t load(Range piece);
void store(Range piece, uint64_t value);

bool process_has_one_thread();

}  // namespace sticky::access::debug_registers
