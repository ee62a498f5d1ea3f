#include "format_arguments.h"

#include "format_syntax.h"
#include "string_length.h"

namespace sticky::checked {
namespace {

// What a conversion takes. An integer or a pointer has one word, whatever its size.
enum class Type : uint8_t { unknown, nothing, word, real, long_real, text, wide_text, count };

// By letter, before any modifier.
constinit std::array<Type, 128> types = [] {
  std::array<Type, 128> table{};
  const auto set = [&](std::string_view letters, Type type) {
    for (const char letter : letters) table[letter] = type;
  };
  set("%m", Type::nothing);
  set("bBcCdiopuxX", Type::word);
  set("aAeEfFgG", Type::real);
  set("s", Type::text);
  set("S", Type::wide_text);
  set("n", Type::count);
  return table;
}();
// Letters that the program has given a meaning of its own, as modifiers.
constinit std::array<bool, 128> registered{};

// Where a conversion has an argument: nowhere, next in the list, or else at this position.
constexpr size_t kNowhere = 0;
constexpr size_t kNext = SIZE_MAX;

struct Conversion {
  size_t value_at = kNext;
  size_t width_at = kNowhere;
  size_t precision_at = kNowhere;
  size_t precision = kUnbounded;
  size_t integer_size = 0;
  Type type = Type::unknown;

  [[nodiscard]] bool is_numbered() const {
    const auto is_position = [](size_t at) { return at != kNowhere && at != kNext; };
    return is_position(value_at) || is_position(width_at) || is_position(precision_at);
  }
};

template <typename Char>
size_t take_place(const Char*& at) {
  const size_t position = take_position(at);
  return position != 0 ? position : kNext;
}

template <typename Char>
STICKY_NOINLINE void take_layout(const Char*& at, Conversion& conversion) {
  conversion.value_at = take_place(at);
  while (*at == '-' || *at == '+' || *at == ' ' || *at == '#' || *at == '0' || *at == '\'' ||
         *at == 'I') {
    at++;
  }
  if (*at == '*') conversion.width_at = take_place(++at);
  take_number(at);
  if (*at != '.') return;
  if (*++at == '*') conversion.precision_at = take_place(++at);
  conversion.precision = take_number(at);
}

// Reads up to the end of the next conversion. Its type is unknown if there is none.
template <typename Char>
STICKY_INLINE Conversion take_conversion(const Char*& at) {
  Conversion conversion;
  for (; *at != '%'; at++) {
    if (*at == 0) return conversion;
  }
  // All of the layout sorts before the letters, and most conversions have none.
  if (*++at <= 'I') take_layout(at, conversion);
  const auto index = [&] { return static_cast<size_t>(*at) < types.size() ? size_t(*at) : 0; };
  if (load_relaxed(registered[index()])) return conversion;
  const Modifier modifier = take_modifier(at);
  conversion.integer_size = modifier.integer_size;
  conversion.type = load_relaxed(types[index()]);
  if (conversion.type == Type::unknown) return conversion;
  at++;
  if (conversion.type == Type::real && modifier.is_longer) conversion.type = Type::long_real;
  if (conversion.type == Type::text && modifier.integer_size != sizeof(int)) {
    conversion.type = modifier.is_long ? Type::wide_text : Type::word;  // libcs differ on the rest
  }
  return conversion;
}

// Walks a format and its arguments together, as libc will.
template <typename Char>
class Walk {
 public:
  Walk(va_list arguments, const char* call, const void* target)
      : call_(call), target_(address_of(target)) {
    va_copy(arguments_, arguments);
  }
  ~Walk() { va_end(arguments_); }
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;

  STICKY_INLINE Arguments through(const Char* format) {
    check_text(format, kUnbounded);
    for (const Char* at = format; verdict_ != Arguments::reported;) {
      const Conversion conversion = take_conversion(at);
      if (conversion.type == Type::unknown) return *at == 0 ? verdict_ : Arguments::may_read_target;
      if (conversion.is_numbered()) return through_numbered(format);
      if (conversion.width_at != kNowhere) next(Type::word);
      const uintptr_t precision = conversion.precision_at != kNowhere ? next(Type::word) : 0;
      check_one(conversion, precision, next(conversion.type));
    }
    return verdict_;
  }

 private:
  static constexpr size_t kMostNumbered = 128;

  STICKY_INLINE uintptr_t next(Type type) {
    // NOLINTBEGIN(bugprone-branch-clone): the types differ
    if (type == Type::real) {
      (void)va_arg(arguments_, double);
    } else if (type == Type::long_real) {
      (void)va_arg(arguments_, long double);
    } else if (type != Type::nothing) {
      return va_arg(arguments_, uintptr_t);
    }
    // NOLINTEND(bugprone-branch-clone)
    return 0;
  }

  // The format tells the types of the arguments. Then they can be fetched, and checked in a second
  // pass. Entry 0 stands for all that are nowhere or out of reach.
  STICKY_COLD Arguments through_numbered(const Char* format) {
    const auto each = [=](auto visit) {
      const Char* at = format;
      for (Conversion one; (one = take_conversion(at)).type != Type::unknown;) {
        if (one.type == Type::nothing) one.value_at = kNowhere;
        if (one.value_at == kNext || one.width_at == kNext || one.precision_at == kNext)
          return false;
        visit(one);
      }
      return true;
    };
    Type type_at[kMostNumbered + 1] = {};
    const bool all_numbered = each([&](const Conversion& one) {
      const auto entry = [&](size_t at) -> Type& { return type_at[at <= kMostNumbered ? at : 0]; };
      entry(one.width_at) = entry(one.precision_at) = Type::word;
      entry(one.value_at) = one.type;
    });
    if (!all_numbered) return Arguments::may_read_target;
    uintptr_t values[kMostNumbered + 1];
    values[0] = 0;
    size_t count = 0;
    while (count < kMostNumbered && type_at[count + 1] != Type::unknown) {
      count++;
      values[count] = next(type_at[count]);
    }
    each([&](const Conversion& one) {
      if (verdict_ != Arguments::reported && one.value_at <= count && one.precision_at <= count) {
        check_one(one, values[one.precision_at], values[one.value_at]);
      }
    });
    return std::max(verdict_, Arguments::may_read_target);
  }

  STICKY_INLINE void check_one(const Conversion& conversion, uintptr_t given, uintptr_t value) {
    if (conversion.type < Type::text) return;
    size_t precision = conversion.precision;
    if (conversion.precision_at != kNowhere) {
      precision = static_cast<int>(given) < 0 ? kUnbounded : static_cast<unsigned>(given);
    }
    if (conversion.type == Type::text) {
      check_text(pointer_to<char>(value), precision);
    } else if (conversion.type == Type::wide_text) {
      // In a narrow format the precision counts bytes of output, which fewer characters may fill.
      if (sizeof(Char) == 1 && precision != kUnbounded) precision /= kLongestCharacter;
      check_text(pointer_to<wchar_t>(value), precision);
    } else if (!fits(pointer_to<char>(value), conversion.integer_size, Access::write, call_)) {
      verdict_ = Arguments::reported;
    }
  }

  // Most strings are not on the heap, and then there is no need to measure them.
  template <typename Letter>
  void check_text(const Letter* text, size_t bound) {
    const size_t allowed = room_for(text, bound, Access::read);
    if (allowed == kUnbounded) return;
    const size_t distance = (target_ - address_of(text)) / sizeof(Letter);
    if (distance < allowed && length_within(text, std::min(distance, bound)) == distance)
      verdict_ = Arguments::may_read_target;
    if (bound > allowed && !measure_in_object(text, allowed, call_).in_bounds) {
      verdict_ = Arguments::reported;
    }
  }

  const char* call_;
  uintptr_t target_;
  Arguments verdict_ = Arguments::fine;
  va_list arguments_;
};

}  // namespace

template <typename Char>
Arguments check_format_arguments(const Char* format, va_list arguments, const char* call,
                                 const void* target) {
  // glibc answers a null format with EINVAL.
  if (!checks_are_on() || format == nullptr) return Arguments::fine;
  return Walk<Char>(arguments, call, target).through(format);
}

template Arguments check_format_arguments(const char*, va_list, const char*, const void*);
template Arguments check_format_arguments(const wchar_t*, va_list, const char*, const void*);

void note_registered_letter(unsigned letter) {
  if (letter >= types.size()) return;
  store_relaxed(types[letter], Type::unknown);
  store_relaxed(registered[letter], true);
}

}  // namespace sticky::checked
