#include "os/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "os/libc.h"
#include "os/process.h"
#include "os/syscall.h"
#include "os/syslog.h"

namespace sticky::os {
namespace {

struct Outputs {
  bool to_stderr = true;
  bool to_syslog = false;
  bool knows_stderr = false;
  bool is_data = false;
  uint64_t device = 0;
  uint64_t inode = 0;
};
constinit Outputs outputs;

// A daemon that closes its stderr gives the number to the next file that it opens.
bool find_whether_stderr_is_data() {
  struct stat now{};
  if (!outputs.knows_stderr || sys(SYS_fstat, STDERR_FILENO, &now) != 0) return false;
  if (!S_ISREG(now.st_mode) && !S_ISBLK(now.st_mode)) return false;
  if (now.st_dev == outputs.device && now.st_ino == outputs.inode) return false;
  const long flags = sys(SYS_fcntl, STDERR_FILENO, F_GETFL);
  return failed(flags) || (flags & O_APPEND) == 0;
}

// A sandbox may end the process for asking, so there the last answer stands.
bool stderr_is_data() {
  if (!is_sandboxed()) store_relaxed(outputs.is_data, find_whether_stderr_is_data());
  return load_relaxed(outputs.is_data);
}

}  // namespace

TextWriter& TextWriter::operator<<(std::string_view text) {
  for (const char letter : text) {
    if (size_ + 1 >= capacity_) break;
    buffer_[size_++] = letter;
  }
  buffer_[size_] = '\0';
  return *this;
}

TextWriter& TextWriter::digits(uint64_t number, unsigned base) {
  char text[20];
  size_t first = sizeof text;
  do {
    text[--first] = "0123456789abcdef"[number % base];
    number /= base;
  } while (number != 0);
  return *this << std::string_view(text + first, sizeof text - first);
}

bool write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const long written = sys(SYS_write, descriptor, text.data(), text.size());
    if (written == -EINTR) continue;
    if (written <= 0) return false;
    text.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

void note_stderr() {
  struct stat now{};
  outputs.knows_stderr = true;
  sys(SYS_fstat, STDERR_FILENO, &now);
  outputs.device = now.st_dev;
  outputs.inode = now.st_ino;
}

void look_at_stderr_again() { stderr_is_data(); }

void send_lines_to(bool to_stderr, bool to_syslog) {
  outputs.to_stderr = to_stderr;
  outputs.to_syslog = to_syslog;
}

bool write_line(TextWriter& line) {
  const std::string_view text = line.view();
  log_line(text);
  line << '\n';
  const bool has_stderr = !stderr_is_data();
  bool written = true;
  if (has_stderr && outputs.to_stderr) written = write_all(STDERR_FILENO, line.view());
  if ((outputs.to_syslog || !has_stderr) && !send_to_syslog(text) && has_stderr &&
      !outputs.to_stderr) {
    written = write_all(STDERR_FILENO, line.view());
  }
  line.clear();
  return written;
}

void say(std::string_view message) {
  constexpr size_t kLongest = 1000;
  if (message.size() > kLongest) message.remove_suffix(message.size() - kLongest);
  Text<kLongest + 24> line;
  line << "stickymalloc: ";
  for (const char letter : message) {
    line << (static_cast<uint8_t>(letter) < ' ' || letter == '\x7f' ? '?' : letter);
  }
  write_line(line);
}

void give_up(std::string_view message) {
  outputs.to_stderr = true;
  say(message);
  for (;;) sys(SYS_exit_group, 1);
}

}  // namespace sticky::os
