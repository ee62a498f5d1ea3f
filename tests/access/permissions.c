/* Built with -fsticky=access. Cases that expect reports print what each must say. */
#include "cases.h"

enum { NONE = STICKY_ACCESS_NONE, READ = STICKY_ACCESS_READ, WRITE = STICKY_ACCESS_READ_WRITE };

static void grant(unsigned compartment, void* p, size_t n, int permission) {
  OK(sticky_grant(compartment, p, n, (enum sticky_permission)permission));
}

static char* shared_object(size_t size, int permission) {
  char* p = opaque(calloc(1, size));
  OK(sticky_share(p, size));
  grant(1, p, size, permission);
  return p;
}

static void expect(int is_write, unsigned compartment, int permission, size_t offset) {
  printf("access-denied on %s.*compartment %u has permission %s at offset %zu$\n",
         is_write ? "write" : "read", compartment, permission == READ ? "read" : "none", offset);
}

typedef uint16_t __attribute__((aligned(1))) any16;
typedef uint32_t __attribute__((aligned(1))) any32;
typedef uint64_t __attribute__((aligned(1))) any64;
typedef char __attribute__((vector_size(16), aligned(1))) any128;

#define TOUCH(type) (is_write ? (void)(*(volatile type*)p = (type){0}) : (void)*(volatile type*)p)
__attribute__((noinline)) static void touch(void* p, size_t width, int is_write) {
  if (width == 1) TOUCH(char);
  if (width == 2) TOUCH(any16);
  if (width == 4) TOUCH(any32);
  if (width == 8) TOUCH(any64);
  if (width == 16) TOUCH(any128);
}

static void every_byte(void) {
  enum { SIZE = 12 };
  char* p = shared_object(SIZE, WRITE);
  OK(sticky_compartment_enter(1));
  for (size_t offset = 0; offset < SIZE; offset++) {
    for (int permission = NONE; permission <= WRITE; permission++) {
      grant(1, p + offset, 1, permission);
      for (int is_write = 0; is_write <= 1; is_write++) {
        for (size_t other = 0; other < SIZE; other++)
          if (other != offset || permission > is_write) touch(p + other, 1, is_write);
        if (permission > is_write) continue;
        expect(is_write, 1, permission, offset);
        DIES(touch(p + offset, 1, is_write));
      }
    }
  }
}

static void nested(void) {
  char* p = shared_object(2, NONE);
  grant(1, p, 1, WRITE);
  grant(2, p + 1, 1, WRITE);
  FAILS(sticky_compartment_pop(), EINVAL);
  FAILS(sticky_compartment_push(0), EINVAL);
  OK(sticky_compartment_enter(1));
  FAILS(sticky_compartment_pop(), EINVAL);
  OK(sticky_compartment_push(2));
  FAILS(sticky_compartment_enter(3), EINVAL);
  FAILS(sticky_compartment_leave(), EINVAL);
  touch(p + 1, 1, 1);
  expect(0, 2, NONE, 0);
  DIES(touch(p, 1, 0));
  expect(0, 2, NONE, 0);
  DIES(CHECK(write(-1, p, 1) < 0));
  for (int i = 1; i < 32; i++) OK(sticky_compartment_push(1 + (i % 5)));
  FAILS(sticky_compartment_push(1), EOVERFLOW);
  for (int i = 0; i < 32; i++) OK(sticky_compartment_pop());
  touch(p, 1, 1);
  expect(1, 1, NONE, 1);
  DIES(touch(p + 1, 1, 1));
  OK(sticky_compartment_leave());
  OK(sticky_compartment_push(2));
  OK(sticky_compartment_pop());
  touch(p, 2, 1);
}

static void every_width(void) {
  enum { DENIED = 35 };
  char* p = shared_object(64, WRITE);
  grant(1, p + DENIED, 1, READ);
  OK(sticky_compartment_enter(1));
  for (size_t width = 2; width <= 16; width *= 2) {
    for (size_t start = 0; start + width <= 64; start++) {
      touch(p + start, width, 0);
      if (start > DENIED || start + width <= DENIED) touch(p + start, width, 1);
    }
    expect(1, 1, READ, DENIED);
    DIES(touch(p + DENIED - width + 1, width, 1));
    expect(1, 1, READ, DENIED);
    DIES(touch(p + DENIED, width, 1));
  }
}

__attribute__((noinline)) static void count_up(char* p, size_t length) {
#pragma clang loop unroll(disable) vectorize(disable)
  for (size_t i = 0; i < length; i++) p[i] = (char)i;
}

/* The loop's checks become one of its whole range, and a copy's is left to libc if that checks. */
static void ranges(void) {
  enum { DENIED = 1203 };
  static const size_t lengths[] = {1, 7, 55, 56, 57, 63, 64, 65, 112, 113, 500, 1024, 1025};
  char* p = shared_object(2 * DENIED, WRITE);
  grant(1, p + DENIED, 1, READ);
  OK(sticky_compartment_enter(1));
  for (size_t i = 0; i < sizeof(lengths) / sizeof(lengths[0]); i++) {
    const size_t length = (size_t)opaque((void*)lengths[i]);
    const size_t places[] = {0, length / 2, length - 1};
    count_up(p + DENIED - length, length);
    count_up(p + DENIED + 1, length);
    memset(p + DENIED - length, 1, length);
    memset(p + DENIED + 1, 1, length);
    for (size_t j = 0; j < 3; j++) {
      expect(1, 1, READ, DENIED);
      DIES(count_up(p + DENIED - places[j], length));
    }
    expect(1, 1, READ, DENIED);
    DIES(memset(p + DENIED - length + 1, 1, length));
  }
}

static void who_is_checked(void) {
  char* p = opaque(calloc(1, 32));
  OK(sticky_compartment_enter(7)); /* before the share, which must reach it all the same */
  OK(sticky_share(p + 8, 8));
  touch(p, 8, 1);
  touch(p + 16, 16, 1);
  expect(0, 7, NONE, 8);
  DIES(touch(p + 8, 1, 0));
  OK(sticky_compartment_leave());
  touch(p + 8, 8, 1);

  grant(7, p + 8, 8, WRITE);
  OK(sticky_compartment_enter(UINT32_MAX));
  expect(1, UINT32_MAX, NONE, 15);
  DIES(__atomic_fetch_add(p + 15, 1, __ATOMIC_SEQ_CST));
  OK(sticky_unshare(p + 10, 2));
  touch(p + 10, 2, 1);
  expect(0, UINT32_MAX, NONE, 12);
  DIES(touch(p + 10, 4, 0));
  OK(sticky_compartment_leave());

  OK(sticky_share(p + 10, 2)); /* the earlier grant must not come back */
  OK(sticky_compartment_enter(7));
  touch(p + 12, 4, 1);
  expect(0, 7, NONE, 10);
  DIES(touch(p + 10, 1, 0));
}

static void libc_calls(void) {
  void* (*volatile copy)(void*, const void*, size_t) = memcpy;
  char* (*volatile copy_string)(char*, const char*) = strcpy;
  char outside[64] = "twelve bytes";
  char* p = shared_object(64, WRITE);
  grant(1, p + 10, 10, READ);
  grant(1, p + 40, 1, NONE);
  OK(sticky_compartment_enter(1));
  copy(outside + 20, p, 40);
  copy(p + 20, outside, 20);
  copy(p + 40, outside, 0);
  CHECK(snprintf(p, 64, "%d", 42) == 2); /* a generous bound is no violation */
  expect(1, 1, READ, 10);
  DIES(copy(p, outside, 11));
  expect(0, 1, NONE, 40);
  DIES(copy(outside, p, 41));
  expect(1, 1, READ, 10);
  DIES(copy_string(p, outside));
}

/* Large enough to cross a chunk of tag regions. */
static void large_object(void) {
  const size_t chunk = (size_t)16 << 20;
  char* p = shared_object(chunk + 8192, READ);
  const size_t border = chunk - ((uintptr_t)(p + 4096) % chunk) + 4096;
  grant(1, p + border - 100, 103, WRITE);
  OK(sticky_compartment_enter(1));
  touch(p, 8, 0);
  touch(p + border - 5, 8, 1);
  expect(1, 1, READ, border + 3);
  DIES(touch(p + border - 4, 8, 1));
  expect(1, 1, READ, border - 3000);
  DIES(touch(p + border - 3000, 1, 1));
}

static char* board;
static void* work_on_own_byte(void* number) {
  const intptr_t own = (intptr_t)number;
  OK(sticky_compartment_enter(own + 1));
  for (int i = 0; i < 20001; i++) {
    __atomic_fetch_add(board + own, 1, __ATOMIC_RELAXED);
    (void)__atomic_load_n(board + ((own + 1) % 4), __ATOMIC_RELAXED);
    /* Changes beside the others' bytes must not disturb them. */
    if (i % 500 == 0) grant(((own + 1) % 4) + 1, board + 4 + own, 1, i % 3);
  }
  OK(sticky_compartment_leave());
  return NULL;
}

static void threads_at_once(void) {
  board = shared_object(8, NONE);
  for (unsigned i = 0; i < 4; i++) {
    grant(i + 1, board, 4, READ);
    grant(i + 1, board + i, 1, WRITE);
  }
  OK(sticky_compartment_enter(9)); /* new threads do not inherit it */
  run_threads(4, work_on_own_byte);
  OK(sticky_compartment_leave());
  for (int i = 0; i < 4; i++) CHECK(board[i] == (char)20001);
}

static void free_drops(void) {
  OK(sticky_compartment_enter(1));
  for (int i = 0; i < 3000; i++) { /* long enough for slots to come round again */
    char* p = opaque(malloc(2000));
    touch(p + 96, 8, 1);
    OK(sticky_share(p + 100, 3));
    if (i % 2 == 0) {
      p = opaque(realloc(p, 2001));
      touch(p + 96, 8, 1);
    }
    free(p);
  }
}

static long resident_kib(void) {
  char line[128] = "";
  FILE* file = fopen("/proc/self/statm", "r");
  CHECK(fgets(line, sizeof(line), file));
  fclose(file);
  return strtol(strchr(line, ' '), NULL, 10) * (getpagesize() / 1024);
}

static void free_returns_memory(void) {
  OK(sticky_compartment_enter(1));
  const long before = resident_kib();
  char* p = shared_object((size_t)64 << 20, NONE);
  for (size_t i = 0; i < 100000; i++) grant(1, p + (i * 600), 1, READ);
  const long cost = resident_kib() - before;
  CHECK(cost > 16 << 10 && cost < 32 << 10);
  free(p);
  CHECK(resident_kib() - before < 1 << 10);
}

/* Two bytes that a view keeps in the same bit. */
static void folded_addresses(void) {
  const size_t fold = (size_t)1 << 32;
  char* p = opaque(malloc(fold + 64));
  CHECK(p != NULL);
  OK(sticky_compartment_enter(1));
  OK(sticky_share(p, 8));
  touch(p + fold, 8, 1);
  OK(sticky_share(p + fold, 8));
  grant(1, p + fold, 8, WRITE);
  touch(p + fold, 8, 1);
  OK(sticky_unshare(p + fold, 8));
  expect(0, 1, NONE, 0);
  DIES(touch(p, 1, 0));
}

/* On MTE, more alternating pages than the budget of mappings allows. */
static void scattered_shares(void) {
  enum { COUNT = 2600, STEP = 1024 };
  char* p = opaque(calloc(COUNT, STEP));
  OK(sticky_compartment_enter(1));
  for (size_t i = 0; i < COUNT; i++) OK(sticky_share(p + (i * STEP), 1));
  for (size_t i = 0; i < COUNT; i++) touch(p + (i * STEP) + 1, 8, 1);
  for (size_t offset = 0; offset < COUNT * STEP; offset += (COUNT - 1) * STEP) {
    expect(0, 1, NONE, offset);
    DIES(touch(p + offset, 1, 0));
  }
}

static void bad_calls(void) {
  char on_stack[8];
  char* p = opaque(calloc(1, 24));
  char* freed = opaque(malloc(24));
  free(opaque(freed));
  FAILS(sticky_share(NULL, 8), EINVAL);
  FAILS(sticky_share(on_stack, 8), EINVAL);
  FAILS(sticky_share(freed, 8), EINVAL);
  FAILS(sticky_share(p, 0), EINVAL);
  FAILS(sticky_share(p, 25), EINVAL);
  FAILS(sticky_share(p + 1, SIZE_MAX), EINVAL);
  FAILS(sticky_unshare(p, 8), EINVAL);
  FAILS(sticky_grant(1, p, 8, STICKY_ACCESS_READ), EINVAL);
  OK(sticky_share(p, 8));
  FAILS(sticky_share(p + 7, 8), EINVAL);
  FAILS(sticky_unshare(p, 9), EINVAL);
  FAILS(sticky_grant(1, p, 9, STICKY_ACCESS_READ), EINVAL);
  FAILS(sticky_grant(0, p, 8, STICKY_ACCESS_READ), EINVAL);
  FAILS(sticky_grant(1, p, 8, (enum sticky_permission)3), EINVAL);
  FAILS(sticky_compartment_leave(), EINVAL);
  FAILS(sticky_compartment_enter(0), EINVAL);
  OK(sticky_compartment_enter(1));
  FAILS(sticky_compartment_enter(2), EINVAL);
  /* None of them has changed anything. */
  touch(p + 8, 16, 1);
  expect(0, 1, NONE, 0);
  DIES(touch(p, 1, 0));
}

static void goes_on(void) {
  char* p = shared_object(8, READ);
  OK(sticky_compartment_enter(1));
  for (int i = 0; i < 3; i++) touch(p + 2, 1, 1);
  expect(1, 1, READ, 2);
}

static void follows_a_lock(void) {
  char* p = shared_object(8, READ);
  OK(sticky_compartment_enter(1));
  char* locked = sticky_buffer_lock(p);
  touch(locked, 8, 0);
  expect(1, 1, READ, 3);
  DIES(touch(locked + 3, 1, 1));
  CHECK(sticky_buffer_unlock(locked) == p);
  expect(1, 1, READ, 4);
  DIES(touch(p + 4, 1, 1));
}

/* With the CPU's tag checks off, nothing is left of a compiled check on MTE. */
static void checked_by_tags(void) {
#if defined(__aarch64__)
  char* p = shared_object(8, READ);
  OK(sticky_compartment_enter(1));
  __asm__ volatile(".inst 0xd503419f" ::: "memory"); /* msr tco, #1 */
  touch(p, 8, 1);
  __asm__ volatile(".inst 0xd503409f" ::: "memory");
  expect(1, 1, READ, 0);
  DIES(touch(p, 8, 1));
#endif
}

static void unsupported(void) {
  char* p = opaque(calloc(1, 8));
  FAILS(sticky_share(p, 8), ENOTSUP);
  FAILS(sticky_grant(1, p, 8, STICKY_ACCESS_READ), ENOTSUP);
  FAILS(sticky_unshare(p, 8), ENOTSUP);
}

MAIN(CASE(every_byte), CASE(nested), CASE(every_width), CASE(ranges), CASE(who_is_checked),
     CASE(libc_calls), CASE(large_object), CASE(threads_at_once), CASE(free_drops),
     CASE(free_returns_memory), CASE(folded_addresses), CASE(scattered_shares), CASE(bad_calls),
     CASE(goes_on), CASE(follows_a_lock), CASE(checked_by_tags), CASE(unsupported))
