// fread, fgets, getline and their kin. Where the bound reaches past the object, they read what fits
// and then look whether the stream has more. Under on_error=log the rest stays in the stream.
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cwchar>

#include "io_vectors.h"

namespace sticky::checked {
namespace {

using BlockCall = LibcCall<size_t(void*, size_t, size_t, FILE*)>;
template <typename Char>
using LineCall = LibcCall<Char*(Char*, int, FILE*)>;

// Makes several calls on a stream one, as other threads see it.
class LockedStream {
 public:
  explicit LockedStream(FILE* stream)
      : cleanup_([](void* locked) { funlockfile(static_cast<FILE*>(locked)); }, stream) {
    flockfile(stream);
  }

 private:
  Cleanup cleanup_;
};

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

size_t read_block(const char* call, BlockCall libc, void* buffer, size_t size, size_t count,
                  FILE* stream) {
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

// Reads up to `last` into `space` characters, fewer than the caller's bound. A line may hold zero
// bytes, so libc's fgets would not tell whether it had filled them.
template <typename Char>
Line take_line(Char* text, size_t space, Char last, FILE* stream) {
  const LockedStream lock(stream);
  Line line;
  for (Char letter = ~last; letter != last; text[line.length++] = letter) {
    if (!take(stream, letter)) {
      line.failed = line.length == 0 || (feof(stream) == 0 && errno != EAGAIN);
      break;
    }
    if (line.length + 1 >= space) {
      put_back(stream, letter);
      line.too_long = true;
      break;
    }
  }
  if (space > 0 && !line.failed) text[line.length] = 0;
  return line;
}

template <typename Char>
Char* read_line(const char* call, LineCall<Char> libc, Char* line, int bound, FILE* stream,
                size_t capacity) {
  if (bound <= 0) return libc(line, bound, stream);
  const auto wanted = static_cast<size_t>(bound);
  const size_t allowed = room_for(line, wanted, Access::write);
  const size_t space = std::min(allowed, capacity);
  if (STICKY_LIKELY(wanted <= space)) return libc(line, bound, stream);
  if (allowed == 0 && report_if_freed(line, sizeof(Char), call)) return nullptr;
  // A bound of 1 stores the terminator and reads nothing.
  const Line result =
      bound == 1 ? Line{.too_long = true} : take_line<Char>(line, space, '\n', stream);
  if (result.too_long) {
    if (space == allowed) report_excess(line, bytes_of<Char>(space + 1), Access::write, call);
    fortify(space + 1, capacity);
    // An empty line, again and again, would keep the caller's loop going for ever.
    if (space <= 1) return nullptr;
  }
  return result.failed ? nullptr : line;
}

#ifdef STICKY_LIBC_GLIBC
// gets has no bound, and drops the newline.
char* read_bare_line(const char* call, char* line, size_t capacity) {
  const size_t allowed = room(line, SIZE_MAX, Access::write);
  const size_t space = std::min(allowed, capacity);
  if (space == kUnbounded) return LibcCall<char*(char*)>("gets")(line);
  size_t length = 0;
  {
    const LockedStream lock(stdin);
    for (char letter = 0;; line[length++] = letter) {
      const bool ended = !take(stdin, letter);
      if (ended && (length == 0 || feof(stdin) == 0)) return nullptr;
      if (length == space) break;
      if (ended || letter == '\n') {
        line[length] = 0;
        return line;
      }
    }
  }
  if (space == allowed) report_excess(line, space + 1, Access::write, call);
  fortify(space + 1, capacity);
  if (space > 0) line[space - 1] = 0;
  return space > 0 ? line : nullptr;
}
#endif

// Whether getline's buffer is as large as its caller says.
bool is_as_stated(char* const* line, const size_t* bound) {
  return line == nullptr || bound == nullptr || *bound <= room(*line, *bound, Access::write);
}

// libc would enlarge the buffer only for a line that is longer than the stated size.
STICKY_COLD ssize_t read_delimited(const char* call, char* line, size_t bound, int last,
                                   FILE* stream) {
  const size_t allowed = room(line, bound, Access::write);
  if (allowed == 0 && report_if_freed(line, 1, call)) return -1;
  const Line result = take_line(line, allowed, static_cast<char>(last), stream);
  if (result.too_long) report_excess(line, allowed + 1, Access::write, call);
  return result.length > 0 ? static_cast<ssize_t>(result.length) : -1;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): Char is a type
#define READS_BLOCK(name)                                                                       \
  STICKY_CHECKED(size_t, name, (void* to, size_t size, size_t count, FILE* stream),             \
                 read_block(call, libc, to, size, count, stream))                               \
  STICKY_ON_GLIBC(STICKY_DEFINE(size_t, __##name##_chk, void* to, size_t capacity, size_t size, \
                                size_t count, FILE* stream) {                                   \
    size_t total = 0;                                                                           \
    if (__builtin_mul_overflow(size, count, &total) || total > capacity) __chk_fail();          \
    return read_block(#name, STICKY_NEXT(name), to, size, count, stream);                       \
  })
// Unlike the plain calls, glibc's twins give null for a bound of 1.
#define READS_LINE(name, Char)                                                                   \
  STICKY_CHECKED(Char*, name, (Char * to, int bound, FILE* stream),                              \
                 read_line(call, libc, to, bound, stream, capacity))                             \
  STICKY_ON_GLIBC(                                                                               \
      STICKY_DEFINE(Char*, __##name##_chk, Char* to, size_t capacity, int bound, FILE* stream) { \
        return bound <= 1 ? nullptr                                                              \
                          : read_line(#name, STICKY_NEXT(name), to, bound, stream, capacity);    \
      })
#define READS_DELIMITED(name)                                                         \
  STICKY_CHECKED(ssize_t, name, (char** line, size_t* bound, int last, FILE* stream), \
                 !all_fit(call, line, bound) ? refuse<ssize_t>()                      \
                 : is_as_stated(line, bound) ? libc(line, bound, last, stream)        \
                                             : read_delimited(call, *line, *bound, last, stream))
// NOLINTEND(bugprone-macro-parentheses)

READS_BLOCK(fread)
READS_BLOCK(fread_unlocked)
READS_LINE(fgets, char)
READS_LINE(fgets_unlocked, char)
READS_LINE(fgetws, wchar_t)
STICKY_CHECKED(ssize_t, getline, (char** line, size_t* bound, FILE* stream),
               !all_fit(call, line, bound) ? refuse<ssize_t>()
               : is_as_stated(line, bound) ? libc(line, bound, stream)
                                           : read_delimited(call, *line, *bound, '\n', stream))
READS_DELIMITED(getdelim)

#ifdef STICKY_LIBC_GLIBC
STICKY_OWN(char*, gets, (char* to), read_bare_line(call, to, capacity))
READS_LINE(fgetws_unlocked, wchar_t)
READS_DELIMITED(__getdelim)  // what getline is in optimised code
#endif

}  // namespace sticky::checked
