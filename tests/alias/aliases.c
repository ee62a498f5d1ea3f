/* usage: aliases CASE [SIZE]
 * Tags in address bits, as a program that was never recompiled meets them. */
#define _GNU_SOURCE
#include <stickymalloc.h>

#include "support/child.h"

enum { TAG_SHIFT = 37 };
static size_t size;

static unsigned tag(const void* p) { return (uintptr_t)p >> TAG_SHIFT & 15; }
static uintptr_t place(const void* p) { return (uintptr_t)p & ~(15UL << TAG_SHIFT); }

/* Frees p, and allocates until its slot comes back. */
static char* successor(char* p) {
  static char* others[4096];
  size_t count = 0, batch = size > 256 * KB ? 1 : 32;
  free(p);
  char* next;
  for (int tries = 0; place(next = malloc(size)) != place(p); tries++) {
    CHECKF(next && tries < 100000, "the slot of %zu bytes never came back", size);
    others[count++] = next;
    if (count < batch) continue;
    while (count) free(others[--count]);
    /* A few slots may go round in the thread's cache while this one lies in its slab. */
    if (batch != 1 && batch < COUNT(others) && tries > 8 * (int)batch) batch *= 2;
  }
  while (count) free(others[--count]);
  return next;
}

static char* stale(void) {
  char* p = alloc_filled(size, 1);
  memset(successor(p), 2, size);
  return (char*)opaque((size_t)p);
}

static void stale_free(void) { free(stale()); }
static void stale_realloc(void) { free(realloc(stale(), size)); }
static void stale_memset(void) { memset(stale(), 0, size); }
static void stale_source(void) { memcpy(malloc(size), stale(), size); }
static void stale_read(void) { read_byte(stale() + size / 2); }
static void stale_write(void) { write_byte(stale() + size / 2); }

static void stale_read_in_child(void) {
  char* p = stale();
  CHECK(death_of(read_byte, p + size / 2) == SIGSEGV);
}

/* Prints the tags of successive objects in one slot. */
static void successive_tags(void) {
  char* p = malloc(size);
  for (int i = 0; i < 40; i++) {
    char* next = successor(p);
    CHECKF(tag(next) != tag(p), "tag %u twice in a row", tag(p));
    CHECK(sticky_remaining(p) == 0 && sticky_remaining(next) == size);
    printf("%x", tag(p = next));
  }
}

static void emptied_slabs_are_taken_away(void) {
  static char* objects[100000];
  size_t count = 16 * MB / size < COUNT(objects) ? 16 * MB / size : COUNT(objects);
  for (size_t i = 0; i < count; i++) objects[i] = alloc_filled(size, 1);
  for (size_t i = 0; i < count; i++) free(objects[i]);
  malloc_trim(0);
  read_byte(objects[count / 2]);
}

static int by_place(const void* a, const void* b) {
  uintptr_t first = place(*(char* const*)a), second = place(*(char* const*)b);
  return (first > second) - (first < second);
}

static void three_neighbours_differ(void) {
  static char* objects[3000];
  uint32_t seed = 1;
  for (size_t i = 0; i < 4 * COUNT(objects); i++) {
    char** slot = &objects[i < COUNT(objects) ? i : rnd(&seed) % COUNT(objects)];
    free(*slot);
    *slot = malloc(size);
  }
  qsort(objects, COUNT(objects), sizeof *objects, by_place);
  size_t pairs = 0;
  for (size_t i = 3; i < COUNT(objects); i++)
    for (size_t k = i - 3; k < i; k++) {
      uintptr_t distance = place(objects[i]) - place(objects[k]);
      if (distance > 3 * (size + 8)) continue;
      CHECKF(tag(objects[i]) != tag(objects[k]), "%p and %p", objects[k], objects[i]);
      CHECK(sticky_remaining(objects[k] + distance) == 0);
      pairs++;
    }
  CHECK(pairs > COUNT(objects));
}

static void heap_of_64g(void) {
  for (int i = 0; i < 64; i++) {
    char* p = malloc(GB);
    CHECKF(p, "the heap is full at %d GiB", i);
    p[0] = p[GB - 1] = 1;
  }
  CHECKF(footprint_kb() < 512 * 1024, "%ld MiB", footprint_kb() / 1024);
}

static void no_descriptor(void) {
  free_chain(alloc_bulk(24 * MB));
  CHECK(death_of(free, malloc(1)) == 0);
  for (int fd = 3; fd < 1024; fd++) CHECKF(fcntl(fd, F_GETFD) < 0, "descriptor %d is open", fd);
}

/* footprint_kb also counts the pages that only the shared object still holds. */
static void memory_really_returns(void) {
  long before = footprint_kb();
  free_chain(alloc_bulk(150 * MB));
  malloc_trim(0);
  CHECKF(footprint_kb() - before < 10 * 1024, "%ld KiB are kept", footprint_kb() - before);
}

static void reused_buffer_stays_sparse(void) {
  long before = footprint_kb();
  char* p = malloc(size = 12 * MB);
  for (int i = 0; i < 3; i++) {
    memset(p, 1, 300 * KB);
    p[8 * MB] = 1;
    p = successor(p);
    CHECK(all_bytes(p, 0, 300 * KB) && p[8 * MB] == 0);
  }
  CHECKF(footprint_kb() - before < 4 * 1024, "%ld KiB are in use", footprint_kb() - before);
}

static void huge_pages_only_when_big(void) {
  alloc_churn(1, 100);
  CHECK(proc_value("/proc/self/smaps_rollup", "\nShmemPmdMapped:") == 0);
  for (size_t i = 0; i < 128 * MB / 200; i++) alloc_filled(200, 1);
  CHECK(proc_value("/proc/self/smaps_rollup", "\nShmemPmdMapped:") > 0);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(stale_free),
                                           CASE(stale_realloc),
                                           CASE(stale_memset),
                                           CASE(stale_source),
                                           CASE(stale_read),
                                           CASE(stale_write),
                                           CASE(stale_read_in_child),
                                           CASE(successive_tags),
                                           CASE(emptied_slabs_are_taken_away),
                                           CASE(three_neighbours_differ),
                                           CASE(heap_of_64g),
                                           CASE(no_descriptor),
                                           CASE(memory_really_returns),
                                           CASE(reused_buffer_stays_sparse),
                                           CASE(huge_pages_only_when_big)};
  size = argc > 2 ? strtoul(argv[2], NULL, 0) : 0;
  return run_case(argc, argv, cases, COUNT(cases));
}
