// fread, fgets, getline and their kin. Where the bound reaches past the object, they read what fits
// and then look whether the stream has more. Under on_error=log the rest stays in the stream.
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cwchar>

#include "io_vectors.h"

namespace sticky::checked {
namespace {

template <typename Char>
using LineCall = Char* (*)(Char*, int, FILE*);

bool take(FILE* stream, char& letter) {
  const int next = fgetc(stream);
  letter = static_cast<char>(next);
  return next != EOF;
}

bool take(FILE* stream, wchar_t& letter) {
  const wint_t next = fgetwc(stream);
  letter = static_cast<wchar_t>(next);
  return next != WEOF;
}

void put_back(FILE* stream, char letter) { ungetc(static_cast<unsigned char>(letter), stream); }
void put_back(FILE* stream, wchar_t letter) { ungetwc(letter, stream); }

STICKY_COLD size_t read_block_generously(const char* call, BlockCall libc, void* buffer,
                                         size_t allowed, FILE* stream) {
  if (allowed == 0 && report_if_freed(buffer, 1, call)) return 0;
  size_t taken = 0;
  {
    const LockedStream lock(stream);
    taken = libc(buffer, size_t{1}, allowed, stream);
    char excess = 0;
    if (taken < allowed || !take(stream, excess)) return taken;
    put_back(stream, excess);
  }
  report_excess(buffer, allowed + 1, Access::write, call);
  return taken;
}

STICKY_NOINLINE size_t read_block(const char* call, BlockCall libc, void* buffer, size_t size,
                                  size_t count, FILE* stream) {
  const size_t total = size * count;  // wraps round, as in libc
  const size_t allowed = room(buffer, total, Access::write);
  if (STICKY_LIKELY(total <= allowed))
    return transfer_items(libc, buffer, size, count, stream, Access::write);
  return read_block_generously(call, libc, buffer, allowed, stream) / size;
}

struct Line {
  size_t length = 0;
  bool failed = false;
  bool too_long = false;
};

// What becomes of the character that ends a line. Only gets drops it.
enum class Ending : uint8_t { kept, dropped };

// Reads up to `last` into an object that has fewer characters than the caller's bound, or into
// `capacity` of them. A line may hold zero bytes, so libc's fgets would not tell whether it had
// filled them.
template <typename Char>
STICKY_COLD Line take_line(const char* call, Char* text, size_t allowed, size_t capacity, Char last,
                           FILE* stream, Ending ending = Ending::kept) {
  if (allowed == 0 && report_if_freed(text, sizeof(Char), call)) return {.failed = true};
  const size_t space = std::min(allowed, capacity);
  Line line;
  {
    const LockedStream lock(stream);
    for (Char letter = ~last; letter != last; text[line.length++] = letter) {
      if (!take(stream, letter)) {
        const bool may_be_partial = errno == EAGAIN && ending == Ending::kept;
        line.failed = line.length == 0 || (feof(stream) == 0 && !may_be_partial);
        break;
      }
      if (letter == last && ending == Ending::dropped && space > 0) break;
      line.too_long = line.length + 1 >= space;
      if (line.too_long) {
        put_back(stream, letter);
        break;
      }
    }
  }
  if (space > 0 && !line.failed) text[line.length] = 0;
  if (!line.too_long) return line;
  if (space == allowed) report_excess(text, bytes_of<Char>(space + 1), Access::write, call);
  fortify(space + 1, capacity);
  // An empty line, again and again, would keep the caller's loop going for ever.
  line.failed = line.length == 0;
  return line;
}

template <typename Char>
STICKY_NOINLINE Char* read_line(const char* call, LineCall<Char> libc, Char* line, int bound,
                                FILE* stream, size_t capacity = kNoCapacity) {
  // A bound of 1 stores the terminator and reads nothing.
  if (bound == 1 && !all_fit(call, line)) return nullptr;
  if (bound <= 1) return libc(line, bound, stream);
  const size_t allowed = room_for(line, bound, Access::write);
  if (STICKY_LIKELY(static_cast<size_t>(bound) <= std::min(allowed, capacity)))
    return libc(line, bound, stream);
  return take_line<Char>(call, line, allowed, capacity, '\n', stream).failed ? nullptr : line;
}

[[maybe_unused]] char* read_bare_line(const char* call, char* (*libc)(char*), char* line,
                                      size_t capacity) {
  const size_t allowed = room(line, SIZE_MAX, Access::write);
  if (std::min(allowed, capacity) == kUnbounded) return libc(line);
  const Line taken = take_line(call, line, allowed, capacity, '\n', stdin, Ending::dropped);
  return taken.failed ? nullptr : line;
}

// libc would enlarge getline's buffer only for a line that is longer than the stated size.
STICKY_NOINLINE ssize_t read_delimited(const char* call, char** line, size_t* bound, int last,
                                       FILE* stream, Callback<ssize_t()> run) {
  if (!all_fit(call, line, bound)) return refuse<ssize_t>();
  if (line == nullptr || bound == nullptr) return run();
  const size_t allowed = room(*line, *bound, Access::write);
  if (STICKY_LIKELY(*bound <= allowed)) return run();
  const Line taken = take_line(call, *line, allowed, kNoCapacity, static_cast<char>(last), stream);
  return taken.length > 0 ? static_cast<ssize_t>(taken.length) : -1;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): Char is a type
#define READS_BLOCK(name)                                                                  \
  STICKY_CHECKED(size_t, name, (void* to, size_t size, size_t count, FILE* stream),        \
                 read_block(call, libc, to, size, count, stream))                          \
  STICKY_ON_GLIBC(                                                                         \
      STICKY_OWN(size_t, __##name##_chk,                                                   \
                 (void* to, size_t capacity, size_t size, size_t count, FILE* stream)) {   \
        size_t total = 0;                                                                  \
        if (__builtin_mul_overflow(size, count, &total) || total > capacity) __chk_fail(); \
        return read_block(#name, next_##name, to, size, count, stream);                    \
      })
// Unlike the plain calls, glibc's twins give null for a bound of 1.
#define READS_LINE(name, Char)                                                                    \
  STICKY_CHECKED(Char*, name, (Char * to, int bound, FILE* stream),                               \
                 read_line(call, libc, to, bound, stream))                                        \
  STICKY_ON_GLIBC(                                                                                \
      STICKY_OWN(Char*, __##name##_chk, (Char * to, size_t capacity, int bound, FILE* stream)) {  \
        return bound <= 1 ? nullptr : read_line(#name, next_##name, to, bound, stream, capacity); \
      })
#define READS_DELIMITED(name)                                                         \
  STICKY_CHECKED(ssize_t, name, (char** line, size_t* bound, int last, FILE* stream), \
                 read_delimited(call, line, bound, last, stream,                      \
                                [=] { return next_##name(line, bound, last, stream); }))
// NOLINTEND(bugprone-macro-parentheses)

READS_BLOCK(fread)
READS_BLOCK(fread_unlocked)
READS_LINE(fgets, char)
READS_LINE(fgets_unlocked, char)
READS_LINE(fgetws, wchar_t)
STICKY_CHECKED(ssize_t, getline, (char** line, size_t* bound, FILE* stream),
               read_delimited(call, line, bound, '\n', stream,
                              [=] { return next_getline(line, bound, stream); }))
READS_DELIMITED(getdelim)

#ifdef STICKY_LIBC_GLIBC
STICKY_CHECKED(char*, gets, (char* to), read_bare_line(call, libc, to, kNoCapacity))
STICKY_OWN(char*, __gets_chk, (char* to, size_t capacity)) {
  return read_bare_line("gets", next_gets, to, capacity);
}
READS_LINE(fgetws_unlocked, wchar_t)
READS_DELIMITED(__getdelim)  // what getline is in optimised code
#endif

}  // namespace sticky::checked
