/* Output of whole pages: replies whose length a peer has chosen, and dumps of memory.
 *
 *   dumps reply CALL OBJECT_SIZE LENGTH [freed|after-dump|signals-blocked]
 *   dumps dump WAY
 *   dumps crash SIGNAL */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "expect.h"

#define IS(word, text) ((word) != NULL && strcmp(word, text) == 0)
enum { PAGE = 4096 };
static int sink;
static char* object;

static char* object_on_page_border(size_t size) {
  for (int i = 0; i < 100000; i++) {
    char* const candidate = memset(malloc(size), 'x', size);
    if ((uintptr_t)candidate % PAGE == 0) return candidate;
  }
  return memset(aligned_alloc(PAGE, size), 'x', size);
}

static void send_by(const char* call, char* data, size_t size) {
  struct iovec parts[] = {{"head", 4}, {data, size}};
  struct mmsghdr message = {{NULL, 0, parts, 2}};
  if (IS(call, "write")) write(sink, data, size);
  if (IS(call, "pwrite")) pwrite(sink, data, size, 0);
  if (IS(call, "writev")) writev(sink, parts, 2);
  if (IS(call, "pwritev")) pwritev(sink, parts, 2, 0);
  if (IS(call, "send")) send(sink, data, size, 0);
  if (IS(call, "sendto")) sendto(sink, data, size, 0, NULL, 0);
  if (IS(call, "sendmsg")) sendmsg(sink, &message.msg_hdr, 0);
  if (IS(call, "sendmmsg")) sendmmsg(sink, &message, 1, 0);
  if (IS(call, "fwrite")) fwrite(data, 1, size, fdopen(sink, "w"));
}

static int is_empty(const char* page) {
  return page[0] == 0 && memcmp(page, page + 1, PAGE - 1) == 0;
}

static void dump_range(const char* way, char* at, char* end) {
  /* The dump comes by this header too, at the start of a page. */
  char* const header = object;
  if (IS(way, "whole")) write(sink, at, end - at);
  if (IS(way, "short-writes")) {
    for (; at < end; at += 1000) write(sink, at, end - at);
  }
  for (; at < end; at += PAGE) {
    if (IS(way, "probes") || IS(way, "probed-pages")) write(sink, at, 1);
    if (IS(way, "pages") || IS(way, "probed-pages")) write(sink, at, PAGE);
    if (IS(way, "with-headers")) writev(sink, (struct iovec[]){{header, 24}, {at, PAGE}}, 2);
    if (IS(way, "sparse") && !is_empty(at)) write(sink, at, PAGE);
  }
}

/* Every private mapping that can be written, as a checkpointer goes through them. */
static void dump(const char* way) {
  static char listing[1 << 18];
  fread(listing, 1, sizeof listing - 1, fopen("/proc/self/maps", "r"));
  int has_object = 0;
  for (char* line = strtok(listing, "\n"); line != NULL; line = strtok(NULL, "\n")) {
    char *start, *end, rights[5];
    EXPECT(sscanf(line, "%p-%p %4s", &start, &end, rights) == 3);
    if (!IS(rights, "rw-p") || end - start > 64 << 20) continue;
    dump_range(way, start, end);
    has_object |= object >= start && object < end;
  }
  EXPECT(has_object);
}

static void fill_heap(void) {
  static char* objects[900];
  static const size_t kSizes[] = {0, 3, 40, 4000, 20000, 40000};
  for (int i = 0; i < 900; i++) {
    const size_t size = kSizes[i % 6];
    objects[i] = calloc(1, size);
    if (size != 0) objects[i][size - 1] = 'x';
  }
  for (int i = 0; i < 900; i += 5) free(objects[i]);
}

static void on_crash(int signal) {
  EXPECT(write(sink, object, 2 * PAGE) == 2 * PAGE);
  dprintf(1, "dumped at signal %d\n", signal);
  _exit(0);
}

int main(int argc, char** argv) {
  sink = open("/dev/null", O_WRONLY);
  if (IS(argv[1], "reply")) {
    object = object_on_page_border(atol(argv[3]));
    sigset_t all;
    sigfillset(&all);
    if (IS(argv[5], "signals-blocked")) sigprocmask(SIG_BLOCK, &all, NULL);
    if (IS(argv[5], "after-dump")) dump("whole");
    if (IS(argv[5], "freed")) free(object);
    send_by(argv[2], object, atol(argv[4]));
    return 0;
  }
  object = object_on_page_border(40);
  if (IS(argv[1], "crash")) {
    signal(atoi(argv[2]), on_crash);
    return raise(atoi(argv[2])) + 1;
  }
  fill_heap();
  dump(argv[2]);
  return argc != 3;
}
