/* tolerated BUG: known bugs, a hundred times each, on objects that come from victim(). */
#include <malloc.h>
#include <stddef.h>
#include <string.h>

#include "isolate/probe.h"

NOINLINE char* victim(size_t size) {
  char* volatile object = malloc(size);
  REQUIRE(object != NULL);
  return strcpy(object, "intact");
}

static volatile ptrdiff_t reach;

static void make(const char* bug) {
  char* volatile object = victim(32);
  char* const neighbour = victim(32);
  static char copy[8192];
#define IS(name) (strcmp(bug, name) == 0)
  REQUIRE(malloc_usable_size(object) == 32);
  if (IS("grown")) object = realloc(object, 4096);
  if (IS("grown")) object[4096 + reach - 1] = 'x';
  if (IS("store")) object[reach < 0 ? reach : 32 + reach - 1] = 'x';
  if (IS("memset")) memset(object, 'x', 32 + reach);
  if (IS("over-read")) REQUIRE(((char*)memcpy(copy, object, 32 + reach))[32] == 0);
  if (IS("unterminated")) {
    const volatile char* end = memset(object, 'x', 32);
    while (*end != 0) end++;
    REQUIRE(end == object + 32);
  }
  free(object);
  if (IS("twice")) free(object);
  if (IS("realloc")) {
    object = realloc(object, 64);
    REQUIRE(strcmp(object, "intact") == 0);
    free(object);
  }
  if (IS("stale")) {
    for (int i = 0; i < reach; i++) free(memset(victim(32), 0, 32));
    snprintf(copy, sizeof copy, "%s", object);
    REQUIRE(strcmp(copy, "intact") == 0 && strcpy(object, "written")[0] == 'w');
  }
  REQUIRE(strcmp(neighbour, "intact") == 0);
  free(neighbour);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  reach = atol(argv[2]);
  if (strcmp(argv[1], "kept") == 0) victim(32)[32] = 'x';
  for (volatile int i = strcmp(argv[1], "stale") == 0 ? 2 : 100; i > 0; i--) make(argv[1]);
  /* Growth in small steps uses up what realloc may move. */
  char* buffer = victim(32);
  for (int i = 0; strcmp(argv[1], "growth") == 0 && i < 400; i++)
    buffer = realloc(buffer, (1 << 20) + (i * 16));
  free(buffer);
  return 0;
}
