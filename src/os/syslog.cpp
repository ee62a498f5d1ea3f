#include "os/syslog.h"

#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include <cerrno>

#include "os/process.h"
#include "os/syscall.h"
#include "os/text.h"

namespace sticky::os {
namespace {

// A busy daemon is waited for, but one that has stopped reading costs that wait only once.
constexpr timeval kPatience{.tv_sec = 1, .tv_usec = 0};
constinit bool stalled = false;

// Returns the bytes sent, or -errno.
long send_over(int type, std::string_view message) {
  constexpr sockaddr_un kDaemon{.sun_family = AF_UNIX, .sun_path = "/dev/log"};
  const int flags = SOCK_CLOEXEC | (load_relaxed(stalled) ? SOCK_NONBLOCK : 0);
  const long socket = sys(SYS_socket, AF_UNIX, type | flags, 0);
  if (failed(socket)) return socket;
  sys(SYS_setsockopt, socket, SOL_SOCKET, SO_SNDTIMEO, &kPatience, sizeof kPatience);
  long result = sys(SYS_connect, socket, &kDaemon, sizeof kDaemon);
  if (result == 0) {
    result = sys(SYS_sendto, socket, message.data(), message.size(), MSG_NOSIGNAL, 0, 0);
  }
  sys(SYS_close, socket);
  return result;
}

}  // namespace

bool send_to_syslog(std::string_view line) {
  // Facility user, level err. The daemon adds the time and the host.
  Text<1100> message;
  message << "<11>stickymalloc[" << process_id() << "]: " << line;
  long result = send_over(SOCK_DGRAM, message.view());
  if (result == -EPROTOTYPE) result = send_over(SOCK_STREAM, (message << '\n').view());
  store_relaxed(stalled, result == -EAGAIN);
  return result > 0;
}

}  // namespace sticky::os
