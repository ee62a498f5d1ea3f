/* A recursive parser of nested lists, such as (a [b 1]). A word of 32 letters is over-read, and a
 * number of 16 digits too. With NEXT it is the following version, and with GONE it has no numbers.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))

static const char* next;
static volatile int sum;

static NOINLINE void* xmalloc(size_t size) {
  void* block = malloc(size);
  if (block == NULL) abort();
  return block;
}

static NOINLINE void word(void) {
  const size_t length = strspn(next, "abcdefghijklmnopqrstuvwxyz");
#ifdef NEXT
  sum += printf("%s", "");
#endif
  char* volatile note = malloc(64);
  volatile char* copy = malloc(length + (length != 32));
  for (size_t i = 0; i < length; i++) copy[i] = *next++;
  sum += copy[length];
  free((void*)copy);
  if (getenv("PROBE")) sum += note[64];
  free(note);
}

#ifndef GONE
static NOINLINE void number(void) {
  volatile char* digits = xmalloc(16);
  size_t length = 0;
  while (isdigit(*next)) digits[length++] = *next++;
  sum += digits[length];
  free((void*)digits);
}
#endif

static void value(void);
static NOINLINE void round_list(void) {
  while (*next != ')') value();
  next++;
}
static NOINLINE void square_list(void) {
  while (*next != ']') value();
  next++;
}

static NOINLINE void value(void) {
  const char first = *next;
  if (islower(first)) word();
#ifndef GONE
  if (isdigit(first)) number();
#endif
  next += !isalnum(first);
  if (first == '(') round_list();
  if (first == '[') square_list();
  sum++;
}

int main(int argc, char** argv) {
  static char text[1 << 16];
  if (fgets(text, sizeof text, argc > 1 ? fopen(argv[1], "r") : stdin) == NULL) return 2;
  next = text;
  value();
  return 0;
}
