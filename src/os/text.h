// Text built in a fixed buffer, for places where stdio and the heap cannot be used.
#pragma once

#include <concepts>
#include <string_view>

#include "os/compiler.h"

namespace sticky::os {

// Prints as 0x1f.
struct Hex {
  uint64_t value;
};

// Appends to a buffer that it does not own. What does not fit is dropped.
class TextWriter {
 public:
  TextWriter(char* buffer, size_t capacity) : buffer_(buffer), capacity_(capacity) { clear(); }
  TextWriter(const TextWriter&) = delete;
  TextWriter& operator=(const TextWriter&) = delete;

  TextWriter& operator<<(std::string_view text);
  TextWriter& operator<<(const char* text) { return *this << std::string_view(text); }
  TextWriter& operator<<(char letter) { return *this << std::string_view(&letter, 1); }
  TextWriter& operator<<(Hex number) { return (*this << "0x").digits(number.value, 16); }
  template <std::unsigned_integral T>
  TextWriter& operator<<(T number) {
    return digits(number, 10);
  }
  template <std::signed_integral T>
  TextWriter& operator<<(T number) {
    const auto bits = static_cast<uint64_t>(number);
    return number < 0 ? (*this << '-').digits(-bits, 10) : digits(bits, 10);
  }

  void clear() { buffer_[size_ = 0] = '\0'; }
  [[nodiscard]] std::string_view view() const { return {buffer_, size_}; }
  [[nodiscard]] const char* c_str() const { return buffer_; }

 private:
  TextWriter& digits(uint64_t number, unsigned base);

  char* buffer_;
  size_t capacity_;
  size_t size_ = 0;
};

template <size_t Capacity = 512>
class Text : public TextWriter {
 public:
  Text() : TextWriter(storage_, Capacity) {}

 private:
  char storage_[Capacity];
};

// Writes all of `text`, through interruptions. Returns whether it did.
bool write_all(int descriptor, std::string_view text);

// At start-up: remembers which file stderr is.
void note_stderr();
// Before a sandbox: remembers whether it is still that one.
void look_at_stderr_again();
// Where write_line sends lines. At first that is stderr alone.
void send_lines_to(bool to_stderr, bool to_syslog);
// Sends a line there, and empties it. Each of the two stands in where the other cannot be used.
// Returns false if stderr refused it.
bool write_line(TextWriter& line);

// Writes "stickymalloc: MESSAGE" as one line.
void say(std::string_view message);

// Says why the process cannot run as it was asked to, on stderr too, and ends it with status 1.
[[noreturn]] void give_up(std::string_view message);

}  // namespace sticky::os
