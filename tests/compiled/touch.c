/* Makes one access at an offset into a 40-byte object. Usage: touch PLACE HOW OFFSET
 * Every byte of the object holds the guard value, which must never be an alarm by itself. */

#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 40, GUARD = 223 };

typedef char Vector __attribute__((vector_size(32), aligned(1)));
struct Record {
  long first, second, third;
};

char zeroed[SIZE] __attribute__((aligned(8)));
char filled[SIZE] __attribute__((aligned(8))) = {1};
static volatile long sink;
static volatile size_t size = SIZE;
static volatile size_t eight = 8;

static void keep(const void* p) { __asm__ volatile("" : : "r"(p) : "memory"); }

__attribute__((noinline)) static void touch(char* p, const char* how) {
  char copy[24];
  if (!strcmp(how, "read1")) sink = (unsigned char)*p;
  if (!strcmp(how, "write1")) *p = 1;
  if (!strcmp(how, "read4")) sink = *(int*)p;
  if (!strcmp(how, "write8")) *(long*)p = 1;
  if (!strcmp(how, "volatile_read4")) sink = *(volatile int*)p;
  if (!strcmp(how, "volatile_write4")) *(volatile int*)p = 1;
  if (!strcmp(how, "atomic8")) __atomic_fetch_add((long*)p, 1, __ATOMIC_SEQ_CST);
  if (!strcmp(how, "vector32")) *(Vector*)p += 1;
  if (!strcmp(how, "copy24")) memcpy(copy, p, sizeof(copy));
  if (!strcmp(how, "memset8")) memset(p, 1, eight);
  if (!strcmp(how, "memset_before")) memset(p - 8, 1, eight);
  if (!strcmp(how, "masked3")) sink = *(unsigned*)p & 0xffffff;
  if (!strcmp(how, "fields24")) {
    const struct Record* record = (const struct Record*)p;
    sink = record->first ^ record->second ^ record->third;
  }
  if (!strcmp(how, "loop32")) {
    long sum = 0;
    for (size_t i = 0, count = 4 * eight; i < count; i++) sum += p[i];
    sink = sum;
  }
  keep(copy);
  keep(p);
}

int main(int count, char** arguments) {
  if (count != 4) return 2;
  const char* place = arguments[1];
  char fixed[SIZE] __attribute__((aligned(8)));
  char variable[size] __attribute__((aligned(8)));
  char* volatile object = malloc(SIZE);
  if (!strcmp(place, "fixed")) object = fixed;
  if (!strcmp(place, "variable")) object = variable;
  if (!strcmp(place, "alloca")) object = alloca(size);
  if (!strcmp(place, "zeroed")) object = zeroed;
  if (!strcmp(place, "filled")) object = filled;
  memset(object, GUARD, SIZE);
  if (!strcmp(place, "short")) object = realloc(object, SIZE - 1);
  if (!strcmp(place, "freed") || !strcmp(place, "reused")) free(object);
  for (int i = 0; !strcmp(place, "reused") && i < 100000; i++) {
    char* fresh = malloc(SIZE);
    keep(fresh);
    if ((unsigned)(size_t)fresh == (unsigned)(size_t)object) break;
    free(fresh);
  }
  touch(object + atol(arguments[3]), arguments[2]);
  puts("done");
  return 0;
}
