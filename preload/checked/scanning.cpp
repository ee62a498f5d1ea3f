// The scanf family. If every target has room for all that its conversion could store, libc gets the
// call as it is. Otherwise it gets one conversion at a time, between two %n that tell whether that
// was made and how much it took. One whose room is scarce is limited, and leads to scratch memory.
// Under on_error=log a text is cut to fit, and another value is dropped.
#include <cstdio>
#include <optional>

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
  bool is_count;  // %n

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
  STICKY_NOINLINE bool next(Target<Char>& target) {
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
    target.is_count = letter == 'n';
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

template <typename Char>
struct Input {
  const Char* text;  // or else
  FILE* stream;
  Callback<int(const Char* text, const Char* format, va_list)> run;
  size_t longest = INT_MAX;  // the most characters that it can have

  void set(const Char* source) { text = source; }
  void set(FILE* source) { stream = source; }

  // The room that a target has, or kUnbounded if that is enough.
  [[nodiscard]] size_t scarce_room(const Target<Char>& target) const {
    const size_t most = target.most_bytes(std::min(target.width, longest));
    const size_t allowed = room(target.pointer, most, Access::write);
    return most <= allowed ? kUnbounded : allowed;
  }
};

// Hands libc one piece of a format after another, and keeps the counts that one call would have.
template <typename Char>
class Pieces {
 public:
  // `buffer` has room for the whole format and kMostAdded characters.
  Pieces(const char* call, const Input<Char>& input, Char* buffer)
      : call_(call), input_(input), buffer_(buffer), end_(buffer) {}

  static constexpr size_t kMostAdded = sizeof " %n%2147483647%n";

  // Matches the format from `start` to the end of `target`. False if scanning ends here.
  bool convert(const Char* start, const Target<Char>& target) {
    const size_t allowed = input_.scarce_room(target);
    // One more than fits is enough to show an excess.
    const size_t letters = allowed == kUnbounded
                               ? target.width
                               : std::min(target.width, (allowed / target.item_size) + 1);
    std::optional<Scratch> scratch;
    if (allowed != kUnbounded) {
      const size_t most = target.most_bytes(letters);
      if (!scratch.emplace(target.pointer, allowed, most, most))
        return result_ = refuse<int>(ENOMEM), false;
      if (target.width != 0 && !target.is_verbatim()) scratch->imitate();
    }
    char* const place = scratch ? scratch->template get<char>() : target.pointer;

    const bool is_limited = letters != target.width;
    os::Text<kMostAdded> opening;
    opening << (target.skips_space ? " %n%" : "%n%");
    if (is_limited) opening << letters;
    add(start, target.start);
    add(opening.c_str(), opening.c_str() + opening.view().size());
    add(is_limited ? target.modifier : target.flags, target.end);
    int before = 0;
    int after = -1;
    match(&before, place, &after);
    if (after < 0) return false;
    taken_ += after;
    if (target.is_count) next_memmove(place, &taken_, std::min(target.item_size, sizeof taken_));
    if (scratch) deliver(*scratch, target, allowed, after - before);
    return true;
  }

  // Matches what follows the last target.
  void finish(const Char* start, const Char* end) {
    add(start, end);
    int unused = 0;
    match(&unused, nullptr, nullptr);
  }

  [[nodiscard]] int result() const { return result_; }

 private:
  template <typename Letter>
  void add(const Letter* start, const Letter* end) {
    while (start != end) *end_++ = *start++;
  }

  // Ends the piece with a %n, and has libc scan it.
  void match(int* before, void* place, int* after) {
    constexpr char kCount[] = "%n";
    add(std::begin(kCount), std::end(kCount));
    end_ = buffer_;
    const int assigned = run(buffer_, before, place, after);
    if (assigned > 0 || result_ == 0) result_ += assigned;
  }

  int run(const Char* format, ...) const {
    va_list pointers; /* va_end does nothing on our targets */
    va_start(pointers, format);
    return input_.run(input_.text != nullptr ? input_.text + taken_ : nullptr, format, pointers);
  }

  void deliver(Scratch& scratch, const Target<Char>& target, size_t allowed, size_t letters) {
    // Each character takes at least one item, except that several bytes may make a wide one.
    size_t items = target.item_size <= sizeof(Char) ? letters + (target.terminated ? 1 : 0) : 0;
    if (target.width == 0) items = 1;
    const size_t stored = std::max(items * target.item_size, scratch.changed());
    if (stored > allowed && target.width == 0) {
      scratch.mark_used(stored);
      return report_excess(target.pointer, stored, Access::write, call_);
    }
    const size_t kept = align_down(allowed, target.item_size);
    if (!scratch.deliver(stored, call_) && target.terminated && kept > 0)
      next_memset(target.pointer + kept - target.item_size, 0, target.item_size);
  }

  const char* call_;
  const Input<Char>& input_;
  Char* buffer_;
  Char* end_;
  size_t taken_ = 0;  // characters of input
  int result_ = 0;
};

template <typename Char>
STICKY_COLD int scan_in_pieces(const char* call, Dialect dialect, const Input<Char>& input,
                               const Char* format, va_list arguments) {
  const Scratch buffer(
      bytes_of<Char>(length_within(format, kUnbounded) + Pieces<Char>::kMostAdded));
  if (!buffer) return refuse<int>(ENOMEM);
  std::optional<LockedStream> lock;
  if (input.stream != nullptr) lock.emplace(input.stream);
  // One call would not read again after an error, such as an interruption.
  const auto has_failed = [&] { return input.stream != nullptr && ferror(input.stream) != 0; };
  const bool had_failed = has_failed();
  Pieces<Char> pieces(call, input, buffer.get<Char>());
  Targets<Char> targets(format, arguments, dialect);
  for (Target<Char> target; targets.next(target); format = target.end) {
    if (has_failed() != had_failed && !target.is_count) return pieces.result();
    if (!pieces.convert(format, target)) return pieces.result();
  }
  if (format != targets.end() && has_failed() == had_failed) pieces.finish(format, targets.end());
  return pieces.result();
}

template <typename Char>
STICKY_NOINLINE int scan(const char* call, Dialect dialect, Input<Char>& input, const Char* format,
                         va_list arguments) {
  if (!checks_are_on() || format == nullptr) return input.run(input.text, format, arguments);
  if (input.text != nullptr) {
    const Measured text = measure(input.text, kUnbounded, call);
    if (!text.in_bounds) return refuse<int>();
    input.longest = text.length;
  }
  if (!check_string(format, call)) return refuse<int>();
  Target<Char> target;
  for (Targets targets(format, arguments, dialect); targets.next(target);) {
    if (STICKY_UNLIKELY(input.scarce_room(target) != kUnbounded))
      return scan_in_pieces(call, dialect, input, format, arguments);
  }
  return input.run(input.text, format, arguments);
}

// `source` is a text or a stream, or nothing for stdin.
template <typename Char, typename Libc, typename... Source>
STICKY_NOINLINE int scan_by(const char* call, Dialect dialect, Libc libc, const Char* format,
                            va_list arguments, Source... source) {
  constexpr bool kHasText = (std::is_same_v<Source, const Char*> || ...);
  const auto run = [=](const Char* rest, const Char* piece, va_list list) {
    if constexpr (kHasText)
      return libc(rest, piece, list);
    else
      return libc(source..., piece, list);
  };
  Input<Char> input{nullptr, kHasText ? nullptr : stdin, run};
  (input.set(source), ...);
  return scan(call, dialect, input, format, arguments);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): Char is a type
#define SCANS(prefix, dialect, name, Char, parameters, ...)                     \
  STICKY_FORMATTED(int, prefix##name, prefix##v##name, #name, Char, parameters, \
                   scan_by(call, dialect, libc, format, arguments __VA_OPT__(, ) __VA_ARGS__))
#define FAMILY(prefix, dialect, Char, plain, from_stream, from_text)   \
  SCANS(prefix, dialect, plain, Char, ())                              \
  SCANS(prefix, dialect, from_stream, Char, (FILE * stream, ), stream) \
  SCANS(prefix, dialect, from_text, Char, (const Char* from, ), from)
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
