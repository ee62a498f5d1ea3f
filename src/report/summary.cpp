#include "report/summary.h"

namespace sticky::report {
namespace {

void write_count(os::TextWriter& out, size_t count, const char* unit) {
  out << count << ' ' << unit << (count == 1 ? "" : "s");
}

void write_position(os::TextWriter& out, const Fault& fault) {
  constexpr const char* kSides[] = {" before the start of", " inside", " past the end of"};
  const Position position = position_of(fault);
  write_count(out, position.distance, "byte");
  out << kSides[static_cast<size_t>(position.side)];
}

void write_subject(os::TextWriter& out, const Subject& subject) {
  const char* const gone = subject.storage == Storage::stack ? "ended " : "freed ";
  out << " the " << (subject.freed ? gone : "") << (subject.isolated ? "isolated " : "")
      << name_of(subject.storage) << " object";
  if (subject.name != nullptr) out << " '" << subject.name << '\'';
  write_count(out << " of ", subject.size, "byte");
  out << " at " << os::Hex{subject.start};
}

// In the order of Kind.
constexpr const char* kKinds[] = {
    "heap-overflow",          "heap-underflow",  "use-after-free",     "double-free",
    "invalid-free",           "size-mismatch",   "allocator-mismatch", "stack-buffer-overflow",
    "stack-buffer-underflow", "stack-exhausted", "global-overflow",    "global-underflow",
    "access-denied",          "tag-mismatch",    "memory-leak"};
static_assert(std::size(kKinds) == static_cast<size_t>(Kind::memory_leak) + 1);

}  // namespace

const char* kind_of(const Fault& fault) {
  const Subject& subject = fault.subject;
  if (fault.kind != Kind::use_after_free || subject.storage != Storage::stack || subject.isolated) {
    return kKinds[static_cast<size_t>(fault.kind)];
  }
  return subject.returned ? "stack-use-after-return" : "stack-use-after-scope";
}

const char* name_of(Access access) {
  constexpr const char* kAccesses[] = {"access", "read", "write", "free"};
  return kAccesses[static_cast<size_t>(access)];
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
  out << "stickymalloc: " << kind_of(fault);
  if (fault.kind == Kind::memory_leak) {
    write_count(out << " of ", fault.leak.bytes, "byte");
    write_count(out << " in ", fault.leak.objects, "object");
    out << (fault.leak.indirect ? ", indirect" : ", direct");
  } else {
    out << " on " << name_of(fault.access);
  }
  if (fault.length != 0) write_count(out << " of ", fault.length, "byte");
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
