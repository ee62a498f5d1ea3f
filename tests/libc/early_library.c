/* A library that uses checked calls before ours has been set up, and that wraps read in turn. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "expect.h"

ssize_t read(int file, void* buffer, size_t size) {
  ssize_t (*next)(int, void*, size_t) = dlsym(RTLD_NEXT, "read");
  dprintf(1, "wrapped read of %zu\n", size);
  return next(file, buffer, size);
}

static int answer(void) { return 42; }

/* The loader runs this while it relocates this library, which is before it relocates a preload. */
static int (*choose(void))(void) {
  char text[8] = "abcdef";
  memmove(text + 1, text, 6);
  memset(text, 'x', 1);
  const int compares = strcmp(text, "xabcdef") == 0 && strncmp(text, "xac", 3) < 0 &&
                       memcmp(text, "xaa", 3) > 0 && strlen(text) == 7 && strnlen(text, 2) == 2;
  return compares && strchr(text, 'f') == text + 6 && !memchr(text, 'f', 6) ? answer : NULL;
}
static int chosen(void) __attribute__((ifunc("choose")));

__attribute__((constructor)) static void early(void) {
  char* const text = malloc(4);
  EXPECT(snprintf(text, 100, "%d", chosen()) == 2 && strcmp(strcat(text, "!"), "42!") == 0);
  EXPECT(read(0, text, 100) == 0);
  if (getenv("OVERFLOW") != NULL) memset(text, 0, 5);
}
