#include "report/summary.h"

namespace sticky::report {
namespace {

void write_bytes(os::TextWriter& out, size_t count) {
  out << count << (count == 1 ? " byte" : " bytes");
}

void write_position(os::TextWriter& out, const Fault& fault) {
  const Position position = position_of(fault);
  write_bytes(out, position.distance);
  switch (position.side) {
    case Position::Side::before:
      out << " before the start of";
      break;
    case Position::Side::inside:
      out << " inside";
      break;
    case Position::Side::after:
      out << " past the end of";
      break;
  }
}

void write_subject(os::TextWriter& out, const Subject& subject) {
  const char* const gone = subject.storage == Storage::stack ? "ended " : "freed ";
  out << " the " << (subject.freed ? gone : "") << (subject.isolated ? "isolated " : "")
      << name_of(subject.storage) << " object";
  if (subject.name != nullptr) out << " '" << subject.name << '\'';
  out << " of ";
  write_bytes(out, subject.size);
  out << " at " << os::Hex{subject.start};
}

}  // namespace

const char* name_of(Kind kind) {
  switch (kind) {
    case Kind::heap_overflow:
      return "heap-overflow";
    case Kind::heap_underflow:
      return "heap-underflow";
    case Kind::use_after_free:
      return "use-after-free";
    case Kind::double_free:
      return "double-free";
    case Kind::invalid_free:
      return "invalid-free";
    case Kind::size_mismatch:
      return "size-mismatch";
    case Kind::allocator_mismatch:
      return "allocator-mismatch";
    case Kind::stack_buffer_overflow:
      return "stack-buffer-overflow";
    case Kind::stack_buffer_underflow:
      return "stack-buffer-underflow";
    case Kind::stack_exhausted:
      return "stack-exhausted";
    case Kind::global_overflow:
      return "global-overflow";
    case Kind::global_underflow:
      return "global-underflow";
    case Kind::access_denied:
      return "access-denied";
    case Kind::tag_mismatch:
      break;
  }
  return "tag-mismatch";
}

const char* kind_of(const Fault& fault) {
  const Subject& subject = fault.subject;
  if (fault.kind != Kind::use_after_free || subject.storage != Storage::stack || subject.isolated) {
    return name_of(fault.kind);
  }
  return subject.returned ? "stack-use-after-return" : "stack-use-after-scope";
}

const char* name_of(Access access) {
  switch (access) {
    case Access::read:
      return "read";
    case Access::write:
      return "write";
    case Access::free:
      return "free";
    case Access::unknown:
      break;
  }
  return "access";
}

const char* name_of(Storage storage) {
  if (storage == Storage::heap) return "heap";
  return storage == Storage::stack ? "stack" : "global";
}

const char* name_of(Position::Side side) {
  if (side == Position::Side::before) return "before";
  return side == Position::Side::inside ? "inside" : "after";
}

Position position_of(const Fault& fault) {
  const Subject& subject = fault.subject;
  if (fault.address < subject.start) return {Position::Side::before, subject.start - fault.address};
  const size_t offset = fault.address - subject.start;
  if (offset < subject.size) return {Position::Side::inside, offset};
  return {Position::Side::after, offset - subject.size};
}

void write_utc(os::TextWriter& out, uint64_t seconds) {
  constexpr uint64_t kDay = 86400;
  constexpr uint8_t kDaysInMonth[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
  uint64_t day = seconds / kDay;
  uint64_t month = 1970 * 12;
  for (;; month++) {
    const uint64_t year = month / 12;
    const bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    const unsigned length = kDaysInMonth[month % 12] + (is_leap && month % 12 == 1 ? 1 : 0);
    if (day < length) break;
    day -= length;
  }
  const uint64_t parts[] = {(month % 12) + 1, day + 1, seconds / 3600 % 24, seconds / 60 % 60,
                            seconds % 60};
  out << month / 12;
  for (size_t i = 0; i < 5; i++) out << "--T::"[i] << parts[i] / 10 << parts[i] % 10;
  out << 'Z';
}

void write_summary(os::TextWriter& out, const Fault& fault) {
  out << "stickymalloc: " << kind_of(fault) << " on " << name_of(fault.access);
  if (fault.length != 0) {
    out << " of ";
    write_bytes(out, fault.length);
  }
  if (fault.address != 0) out << " at " << os::Hex{fault.address};
  if (fault.subject.start != 0) {
    out << ", ";
    write_position(out, fault);
    write_subject(out, fault.subject);
  }
  if (fault.found_by != nullptr) out << ", found by " << fault.found_by;
  if (fault.note != nullptr) out << ": " << fault.note;
  if (fault.harmless) out << ": tolerated by the policy";
}

}  // namespace sticky::report
