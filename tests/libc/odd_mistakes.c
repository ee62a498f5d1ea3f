/* Mistakes that checked_calls.c has no scenario for. */
#define _GNU_SOURCE
#include <netinet/in.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <wchar.h>

#include "expect.h"

int __snprintf_chk(char*, size_t, int, size_t, const char*, ...);

int main(int argc, char** argv) {
  EXPECT(argc == 2);
  char local[200];
  char* const raw = memcpy(malloc(5), "%d%d%", 5);
  char* const gone = strdup("gone");
  free(gone);
  int ends[2];
  EXPECT(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 && write(ends[1], "datagram", 8) == 8);
#define IS(name) (strcmp(argv[1], name) == 0)
  if (IS("late-argument")) {
    snprintf(local, sizeof local, "%d %f %Lf %*ld %c %u %u %u %s", 1, 2.0, 3.0L, 4, 5L, '6', 7, 8,
             9, gone);
  }
  if (IS("precision")) snprintf(local, sizeof local, "%.*s", 6, raw);
  if (IS("format")) snprintf(local, sizeof local, raw, 1, 2);
  if (IS("count")) snprintf(local, sizeof local, "%ln", (long*)raw);
  if (IS("writable-count")) __snprintf_chk(local, 9, 1, 9, strdup("%n"), &ends[0]);
  if (IS("padding")) strncpy(raw, "a", 6);
  if (IS("unterminated-target")) strcat(raw, "");
  if (IS("long-append")) strcat(strcpy(raw, "abc"), "de");
  if (IS("negative-size")) memcpy(raw, local, (size_t)(argc - 3));
  if (IS("wrapping-count")) wmemset((wchar_t*)raw, 0, (SIZE_MAX / 4) + argc);
  if (IS("peek")) recv(ends[0], raw, 100, MSG_PEEK | MSG_TRUNC);
  if (IS("freed-without-input")) recv(ends[1], gone, 4, 0);
  if (IS("wide-before-error")) swprintf(malloc(2 * sizeof(wchar_t)), 99, L"abcd%2147483648d", 1);
  if (IS("long-self-append")) sprintf(strcpy(raw, "abc"), "%s%d", raw, 10);
  if (IS("start-of-page")) write(ends[1], aligned_alloc(4096, 24), 128);
  if (IS("send-from-behind")) write(ends[1], raw + 5, 100);
  if (IS("send-from-before")) write(ends[1], raw - 1, 3);
  if (IS("byte-ff-first-beyond")) strftime(raw, 99, "abcde\xff\xff", &(struct tm){0});
  if (IS("many-messages")) {
    recvmmsg(ends[0], &(struct mmsghdr){{NULL, 0, &(struct iovec){raw, 99}, 1}}, 1, 0, NULL);
  }
  if (IS("sender")) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const int udp = socket(AF_INET, SOCK_DGRAM, 0);
    EXPECT(bind(udp, &address, size) == 0 && getsockname(udp, &address, &size) == 0);
    EXPECT(sendto(udp, "x", 1, 0, &address, size) == 1);
    recvfrom(udp, local, sizeof local, 0, (struct sockaddr*)raw, &size);
  }
  return 0;
}
