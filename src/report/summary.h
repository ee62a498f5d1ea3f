// The first line of a report, and the words that every form of it shares.
#pragma once

#include "os/text.h"
#include "report/fault.h"

namespace sticky::report {

// The name of the fault's kind. The use of an ended stack object has names of its own.
const char* kind_of(const Fault& fault);
const char* name_of(Access access);
const char* name_of(Storage storage);

// Where the bad byte lies in relation to the object.
struct Position {
  enum class Side : uint8_t { before, inside, after };
  Side side;
  // The byte just before the object is 1 before it; the byte just behind it is 0 after it.
  size_t distance;
};
// `fault` has a subject.
Position position_of(const Fault& fault);
const char* name_of(Position::Side side);

// As in 2031-02-03T04:05:06Z. libc would read the time zone's file first.
void write_utc(os::TextWriter& out, uint64_t seconds);

using SummaryText = os::Text<1024>;
// "stickymalloc: KIND ...", without a newline.
void write_summary(os::TextWriter& out, const Fault& fault);

}  // namespace sticky::report
