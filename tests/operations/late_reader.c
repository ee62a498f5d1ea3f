/* Preloaded into a server: on a request for /bug, reads just past the server's own buffer. */
#include <string.h>
#include <sys/socket.h>

ssize_t recv(int socket, void* buffer, size_t size, int flags) {
  const ssize_t count = recvfrom(socket, buffer, size, flags, NULL, NULL);
  if (count >= 8 && memcmp(buffer, "GET /bug", 8) == 0) (void)((volatile char*)buffer)[size];
  return count;
}
