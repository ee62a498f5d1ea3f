// The scanf family. If every target has room for all that its conversion could store, libc gets the
// call as it is. Otherwise it gets a copy of the format in which those that have not are limited
// and lead to scratch memory, each between two %n that tell whether it was reached and how much it
// took. Under on_error=log a text is cut to fit, and another value is dropped.
#include <cstdio>
#include <new>

#include "format_syntax.h"
#include "scratch.h"
#include "string_length.h"

namespace sticky::checked {
namespace {

// In glibc's oldest dialect, %as allocates its text as %ms does.
enum class Dialect : uint8_t { gnu, standard };
#ifdef STICKY_LIBC_GLIBC
constexpr Dialect kPlainDialect = Dialect::gnu;
#else
constexpr Dialect kPlainDialect = Dialect::standard;
#endif

// One conversion that stores something.
template <typename Char>
struct Target {
  const Char* start;     // at its %
  const Char* flags;     // after its position
  const Char* modifier;  // after its width
  const Char* end;
  char* pointer;
  size_t item_size;  // of the value, or of one character of a text
  size_t width;      // the most characters that a text takes; 0 for a value
  bool terminated;
  bool skips_space;

  // Whether a text has the input's kind of character, so that each is stored as it is.
  [[nodiscard]] bool is_verbatim() const { return item_size == sizeof(Char); }
  [[nodiscard]] size_t most_bytes(size_t letters) const {
    if (width == 0) return item_size;
    const size_t each = item_size < sizeof(Char) ? kLongestCharacter : item_size;
    return (letters + (terminated ? 1 : 0)) * each;
  }
};

template <typename Char>
class Targets {
 public:
  Targets(const Char* format, va_list arguments, Dialect dialect) : at_(format), dialect_(dialect) {
    va_copy(all_, arguments);
    va_copy(rest_, arguments);
  }
  ~Targets() {
    va_end(all_);
    va_end(rest_);
  }
  Targets(const Targets&) = delete;
  Targets& operator=(const Targets&) = delete;

  // False at the end of the format, or at a conversion that libc will stop at too.
  bool next(Target<Char>& target) {
    for (;;) {
      while (*at_ != 0 && *at_ != '%') at_++;
      end_ = at_;
      if (*at_ == 0) return false;
      target.start = at_++;
      const size_t position = take_position(at_);
      target.flags = at_;
      bool stores = true;
      for (; *at_ == '*' || *at_ == '\'' || *at_ == 'I'; at_++) stores &= *at_ != '*';
      const size_t width = take_number(at_);
      target.modifier = at_;
      if (!take_conversion(target, width <= INT_MAX ? width : 0)) return false;
      target.end = ++at_;
      if (!stores || target.item_size == 0) continue;
      target.pointer = position == 0 ? va_arg(rest_, char*) : numbered(position);
      return true;
    }
  }

  // After the last target: the end of what was understood.
  [[nodiscard]] const Char* end() const { return end_; }

 private:
  // Leaves at_ on its last letter.
  bool take_conversion(Target<Char>& target, size_t width) {
    const bool allocates = *at_ == 'm' || (dialect_ == Dialect::gnu && *at_ == 'a' &&
                                           (at_[1] == 's' || at_[1] == 'S' || at_[1] == '['));
    if (allocates) at_++;
    const Modifier modifier = take_modifier(at_);
    const Char letter = *at_;
    const auto is = [=](std::string_view letters) {
      return std::find(letters.begin(), letters.end(), letter) != letters.end();
    };
    target.width = 0;
    target.terminated = is("sS[");
    target.skips_space = is("sS");
    if (is("dniuxXob")) {
      target.item_size = modifier.integer_size;
    } else if (is("s[cSC")) {
      if (letter == '[' && !skip_set()) return false;
      const bool is_wide = modifier.integer_size == sizeof(long) || is("SC");
      target.item_size = allocates ? sizeof(void*) : is_wide ? sizeof(wchar_t) : 1;
      if (!allocates) target.width = width != 0 ? width : target.terminated ? INT_MAX : 1;
    } else if (is("fgeaFGEA")) {
      target.item_size = modifier.is_longer ? sizeof(long double)
                         : modifier.is_long ? sizeof(double)
                                            : sizeof(float);
    } else {
      target.item_size = letter == 'p' ? sizeof(void*) : 0;
      return is("p%");
    }
    return true;
  }

  bool skip_set() {
    at_ += at_[1] == '^' ? 2 : 1;
    if (*at_ == ']') at_++;
    while (*at_ != 0 && *at_ != ']') at_++;
    return *at_ != 0;
  }

  char* numbered(size_t position) {
    va_list list;
    va_copy(list, all_);
    char* pointer = nullptr;
    while (position-- > 0) pointer = va_arg(list, char*);
    va_end(list);
    return pointer;
  }

  const Char* at_;
  const Char* end_ = nullptr;
  Dialect dialect_;
  va_list all_;
  va_list rest_;
};

// Stand-ins are copied to their targets after the call. So a target that may overlap an earlier one
// with a stand-in needs one too, or its store would come first.
class StandInChooser {
 public:
  explicit StandInChooser(size_t longest) : longest_(longest) {}

  // The room that the next target has for its stand-in, or kUnbounded if it needs none.
  template <typename Char>
  size_t room_of(const Target<Char>& target) {
    const size_t most = target.most_bytes(std::min(target.width, longest_));
    const size_t allowed = room(target.pointer, most, Access::write);
    if (allowed == kUnbounded) return kUnbounded;
    const uintptr_t start = address_of(target.pointer);
    const uintptr_t end = start + std::min(most, allowed);
    if (most <= allowed && (end <= low_ || start >= high_)) return kUnbounded;
    low_ = std::min(low_, start);
    high_ = std::max(high_, end);
    return end - start;
  }

 private:
  size_t longest_;  // the most characters that the input can have
  uintptr_t low_ = UINTPTR_MAX;
  uintptr_t high_ = 0;
};

// Makes `list` give these pointers. Its layout is the ABI's.
void list_pointers(va_list& list, void** pointers) {
#if defined(__x86_64__)
  const struct {
    unsigned next_integer_register = 48, next_vector_register = 176;  // none is left
    void* stack;
    void* registers = nullptr;
  } layout{.stack = pointers};
#else
  const struct {
    void* stack;
    void *integer_registers = nullptr, *vector_registers = nullptr;
    int integer_bytes_left = 0, vector_bytes_left = 0;
  } layout{.stack = pointers};
#endif
  static_assert(sizeof layout == sizeof list);
  __builtin_memcpy(static_cast<void*>(&list), &layout, sizeof list);
}

// What stands in for a target whose room is scarce. The stored bytes follow it.
template <typename Char>
struct alignas(16) StandIn {
  StandIn(const Target<Char>& original, size_t room)
      : target(original),
        allowed(room),
        letters(std::min(target.width, (allowed / target.item_size) + 1)) {}

  [[nodiscard]] char* bytes() { return reinterpret_cast<char*>(this + 1); }
  [[nodiscard]] size_t size() const {
    return sizeof *this + align_up(target.most_bytes(letters), 16);
  }

  // Returns how many bytes it held.
  size_t deliver(const char* call) {
    if (after < 0) return 0;
    size_t stored = target.most_bytes(after - before);
    if (target.width != 0 && !target.is_verbatim()) {
      const size_t limit = target.most_bytes(letters) / target.item_size;
      stored = target.item_size *
               (sizeof(Char) == 1 ? changed_items(pointer_to<wchar_t>(address_of(bytes())), limit)
                                  : changed_items(bytes(), limit));
    }
    size_t kept = stored;
    if (stored > allowed) {
      report_excess(target.pointer, stored, Access::write, call);
      kept = target.width != 0 ? align_down(allowed, target.item_size) : 0;
      if (kept > 0 && target.terminated)
        kMemset(bytes() + kept - target.item_size, 0, target.item_size);
    }
    kMemmove(target.pointer, bytes(), kept);
    return stored;
  }

  Target<Char> target;
  size_t allowed;
  size_t letters;  // the width that it gets: enough to show an excess
  int before = 0;
  int after = -1;
  StandIn* next = nullptr;
};

// Writes the copy of a format.
template <typename Char>
struct Writer {
  template <typename Letter>
  void add(const Letter* start, const Letter* end) {
    while (start != end) *at++ = *start++;
  }
  void add(std::string_view text) { add(text.data(), text.data() + text.size()); }

  Char* at;
};

// For each target: three pointers, and the text that the format gains.
constexpr size_t kMostAdded = sizeof " %n%2147483647%n";

// `run(format, arguments)` makes the call.
template <typename Char, typename Run>
STICKY_COLD int scan_with_stand_ins(const char* call, Dialect dialect, size_t longest,
                                    const Char* format, va_list arguments, Run run) {
  Target<Char> target;
  size_t count = 0;
  size_t size = 0;
  StandInChooser chooser(longest);
  for (Targets targets(format, arguments, dialect); targets.next(target); count++) {
    const size_t allowed = chooser.room_of(target);
    if (allowed != kUnbounded) size += StandIn(target, allowed).size();
  }
  const size_t letters = length_within(format, kUnbounded) + (count * kMostAdded) + 1;
  const size_t head = align_up((3 * count * sizeof(void*)) + bytes_of<Char>(letters), 16);
  const Scratch scratch(head + size);
  if (!scratch) return refuse<int>(ENOMEM);

  void** pointer = scratch.get<void*>();
  Char* const copy = reinterpret_cast<Char*>(pointer + (3 * count));
  Writer<Char> writer{copy};
  StandIn<Char>* first = nullptr;
  StandIn<Char>** link = &first;
  size_t used = head;
  Targets targets(format, arguments, dialect);
  for (chooser = StandInChooser(longest); targets.next(target); format = target.end) {
    writer.add(format, target.start);
    const size_t allowed = chooser.room_of(target);
    if (allowed == kUnbounded) {
      writer.add("%");
      writer.add(target.flags, target.end);
      *pointer++ = target.pointer;
      continue;
    }
    StandIn<Char> made(target, allowed);
    // Only if another thread has freed a target meanwhile.
    if (used + made.size() > scratch.size()) return refuse<int>();
    auto* const own = *link = new (scratch.get<char>() + used) StandIn<Char>(made);
    link = &own->next;
    used += own->size();
    if (!target.is_verbatim()) kMemset(own->bytes(), -1, own->size() - sizeof *own);
    os::Text<kMostAdded> opening;
    opening << (target.skips_space ? " %n%" : "%n%");
    if (target.width != 0) opening << own->letters;
    writer.add(opening.view());
    writer.add(target.width != 0 ? target.modifier : target.flags, target.end);
    writer.add("%n");
    for (void* const each : std::array<void*, 3>{&own->before, own->bytes(), &own->after}) {
      *pointer++ = each;
    }
  }
  writer.add(format, targets.end());
  *writer.at = 0;

  va_list list;
  list_pointers(list, scratch.get<void*>());
  const int result = run(copy, list);
  for (; first != nullptr; first = first->next) kMemset(first->bytes(), 0, first->deliver(call));
  return result;
}

// `source` is the string that is scanned, or null for a stream.
template <typename Char, typename Run>
int scan(const char* call, Dialect dialect, const Char* source, const Char* format,
         va_list arguments, Run run) {
  if (!checks_are_on() || format == nullptr) return run(format, arguments);
  const Measured input =
      source != nullptr ? measure(source, kUnbounded, call) : Measured{INT_MAX, true};
  if (!input.in_bounds || !check_string(format, call)) return refuse<int>();
  Target<Char> target;
  for (Targets targets(format, arguments, dialect); targets.next(target);) {
    if (STICKY_UNLIKELY(StandInChooser(input.length).room_of(target) != kUnbounded)) {
      return scan_with_stand_ins(call, dialect, input.length, format, arguments, run);
    }
  }
  return run(format, arguments);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): Char is a type
#define SCANS(prefix, dialect, name, Char, parameters, leading, source)                          \
  STICKY_FORMATTED(                                                                              \
      int, prefix##name, prefix##v##name, #name, Char, parameters,                               \
      scan<Char>(call, dialect, source, format, arguments, [=](const Char* text, va_list list) { \
        return libc(STICKY_LIST leading text, list);                                             \
      }))
#define FAMILY(prefix, dialect, Char, plain, from_stream, from_text)                \
  SCANS(prefix, dialect, plain, Char, (), (), nullptr)                              \
  SCANS(prefix, dialect, from_stream, Char, (FILE * stream, ), (stream, ), nullptr) \
  SCANS(prefix, dialect, from_text, Char, (const Char* from, ), (from, ), from)
#define FAMILIES(prefix, dialect)                      \
  FAMILY(prefix, dialect, char, scanf, fscanf, sscanf) \
  FAMILY(prefix, dialect, wchar_t, wscanf, fwscanf, swscanf)
// NOLINTEND(bugprone-macro-parentheses)

FAMILIES(, kPlainDialect)
#ifdef STICKY_LIBC_GLIBC
FAMILIES(__isoc99_, Dialect::standard)
FAMILIES(__isoc23_, Dialect::standard)
#endif

}  // namespace sticky::checked
