#include "report/symbolizer.h"

#include <fcntl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "config/words.h"
#include "os/process.h"
#include "os/syscall.h"
#include "report/kernel_action.h"

namespace sticky::report {
namespace {

using std::string_view;

constexpr int kSecondsForSymbolizer = 10;

// Each prints "0xADDRESS", then two lines for the function there and each that it was inlined into.
constexpr string_view kSymbolizers[] = {"llvm-symbolizer", "llvm-symbolizer-19", "addr2line"};

// Takes off the text up to the first `end`, and that too.
string_view take_part(string_view& text, char end) {
  const string_view part(text.data(), std::min(text.find(end), text.size()));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

// In the child. Returns if there is none.
void execute_symbolizer(const ModuleName& module, std::span<const Frame> frames) {
  const char* words[Details::kMostFrames + 9] = {
      "", "-a", "-f", "-i", "-C", "-e", module.path.c_str()};
  size_t count = 7;
  os::Text<Details::kMostFrames * 20> addresses;
  for (const Frame& frame : frames) {
    if (frame.module != &module) continue;
    words[count++] = addresses.c_str() + addresses.view().size();
    addresses << os::Hex{frame.pc - module.base - (frame.exact ? 0 : 1)} << '\0';
  }
  const char* const search = os::environment("PATH");
  os::Text<4 * kKiB> variable;
  variable << "PATH=" << (search != nullptr ? search : "/usr/bin");
  // The library may be preloaded on the whole machine.
  const char* const environment[] = {variable.c_str(), "STICKYMALLOC_OPTIONS=mode=off", nullptr};
  for (const string_view name : kSymbolizers) {
    words[count] = name == "addr2line" ? nullptr : "--output-style=GNU";
    for (string_view folders = variable.c_str() + 5; !folders.empty();) {
      os::Text<kKiB> path;
      words[0] = (path << take_part(folders, ':') << '/' << name).c_str();
      if (words[0][0] == '/') os::sys(SYS_execve, words[0], words, environment);
    }
  }
}

// Runs `work` in a child that sends `signal` when it ends. Returns whether `work` returned true.
template <typename Work>
bool in_child(int signal, const Work& work) {
  const long child = os::sys(SYS_clone, signal, 0, 0, 0, 0);
  if (child == 0) os::sys(SYS_exit_group, work() ? 0 : 1);
  int status = 1;
  while (child > 0 && os::sys(SYS_wait4, child, &status, __WALL, 0) == -EINTR) continue;
  return status == 0;
}

// exec makes a child known to the program's wait and SIGCHLD, so another stands in between.
bool run_symbolizer(const ModuleName& module, std::span<const Frame> frames, long output) {
  return in_child(0, [&] {
    KernelAction{}.install(SIGCHLD);
    KernelAction{}.install(SIGALRM);
    return in_child(SIGCHLD, [&] {
      const itimerval limit{.it_interval = {}, .it_value = {.tv_sec = kSecondsForSymbolizer}};
      os::sys(SYS_setitimer, ITIMER_REAL, &limit, 0);
      os::set_signal_mask(~signal_bit(SIGALRM));
      os::sys(SYS_dup3, output, STDOUT_FILENO, 0);
      os::sys(SYS_fcntl, STDOUT_FILENO, F_SETFD, 0);
      const long nothing = os::sys(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
      for (const int stream : {STDIN_FILENO, STDERR_FILENO}) os::sys(SYS_dup3, nothing, stream, 0);
      execute_symbolizer(module, frames);
      return false;
    });
  });
}

// `place` is "FILE:LINE", perhaps with " (discriminator N)" behind it.
void set_source(Frame& frame, string_view function, string_view place) {
  if (function != "??") frame.function = function;
  const size_t colon = place.rfind(':');
  if (colon == string_view::npos) return;
  const string_view file(place.data(), colon);
  place.remove_prefix(colon + 1);
  if (config::read_number(take_part(place, ' '), frame.line) && frame.line != 0) frame.file = file;
}

}  // namespace

bool symbolize(const ModuleName& module, std::span<Frame> frames, std::span<char>& room) {
  constexpr unsigned kCloseOnExec = 1;  // MFD_CLOEXEC
  const long output = os::sys(SYS_memfd_create, "symbols", kCloseOnExec);
  if (os::failed(output)) return false;
  const bool ran = run_symbolizer(module, frames, output);
  const size_t size = std::max(os::sys(SYS_pread64, output, room.data(), room.size(), 0), 0L);
  os::sys(SYS_close, output);

  string_view text(room.data(), size);
  text = {text.data(), text.rfind('\n') + 1};
  room = room.subspan(size);
  for (Frame& frame : frames) {
    if (frame.module != &module) continue;
    while (!text.empty() && !config::has_hex_prefix(take_part(text, '\n'))) continue;
    if (text.empty()) break;
    const string_view function = take_part(text, '\n');
    set_source(frame, function, take_part(text, '\n'));
  }
  return ran;
}

}  // namespace sticky::report
