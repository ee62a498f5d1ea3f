/* usage: page_copier one-shot|lasting SIZE
 * Crashes, and in its handler copies from a page that starts with a small block. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char* volatile block, * volatile nowhere;
static char copy[4096];
static size_t size;

static void on_crash(int signal) {
  (void)signal;
  memcpy(copy, block, size);
  _exit(0);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  block = aligned_alloc(4096, 100);
  size = strtoul(argv[2], NULL, 10);
  const int flags = strcmp(argv[1], "one-shot") == 0 ? SA_RESETHAND : 0;
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_crash, .sa_flags = flags}, NULL);
  return *nowhere;
}
