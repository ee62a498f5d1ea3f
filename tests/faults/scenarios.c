/* scenarios NAME ROUNDS [LEAK]: a correct program that accepts ENOMEM from any call, and nothing
 * else that is wrong. After each round it prints how many calls were refused and what memory it
 * holds. With LEAK it loses some "objects", "addresses" or "memory" in each round. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <stickymalloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

struct block {
  char* data;
  size_t size;
  char fill;
};

static int refused;

static void fail(int line, const char* condition) {
  (void)fprintf(stderr, "scenarios.c:%d: %s\n", line, condition);
  _exit(1);
}

static bool granted(const void* result) {
  if (result != NULL) return true;
  CHECK(errno == ENOMEM);
  errno = 0;
  refused++;
  return false;
}

static bool holds(const char* data, size_t size, char fill) {
  return size == 0 || (data[0] == fill && memcmp(data, data + 1, size - 1) == 0);
}

static struct block filled(char* data, size_t size) {
  static char next;
  if (!granted(data)) return (struct block){0};
  CHECK(malloc_usable_size(data) == size);
  next = (char)((next % 100) + 1);
  return (struct block){memset(data, next, size), size, next};
}

static struct block zeroed(size_t size) {
  char* data = calloc(1, size);
  CHECK(data == NULL || holds(data, size, 0));
  return filled(data, size);
}

static void release(struct block block) {
  CHECK(holds(block.data, block.size, block.fill));
  errno = 0;
  free(block.data);
  CHECK(errno == 0);
}

static struct block resized(struct block block, size_t size) {
  char* data = realloc(block.data, size);
  if (!granted(data)) return block; /* NOLINT(clang-analyzer-unix.Malloc): it is still ours */
  CHECK(holds(data, size < block.size ? size : block.size, block.fill));
  return filled(data, size);
}

/* The second pass gets the memory that the first left dirty, with and without a purge between. */
static void fill_and_refill(const size_t* sizes, size_t kinds, size_t each) {
  static struct block blocks[256];
  for (int pass = 0; pass < 3; pass++) {
    for (size_t i = 0; i < kinds * each; i++) {
      const size_t size = sizes[i / each];
      blocks[i] = pass == 0 ? filled(malloc(size), size) : zeroed(size);
    }
    for (size_t i = 0; i < kinds * each; i++) release(blocks[i]);
    if (pass == 1) malloc_trim(0);
  }
}

static void first(void) { release(zeroed(100)); }

static void slabs(void) {
  const size_t sizes[] = {24, 1000, 20000, 200000};
  fill_and_refill(sizes, COUNT(sizes), 12);
}

static void large(void) {
  const size_t sizes[] = {(300 * KIB) + 1, 2 * MIB};
  fill_and_refill(sizes, COUNT(sizes), 1);
}

/* Too large for the cache of freed objects. */
static void sparse(void) {
  const size_t size = 40 * MIB;
  char* data = calloc(1, size);
  if (granted(data)) CHECK(data[0]++ == 0 && data[size - 1]++ == 0);
  free(data);
}

static void aligned(void) {
  for (size_t alignment = 4 * KIB; alignment <= 4 * MIB; alignment *= 32) {
    void* data = NULL;
    errno = posix_memalign(&data, alignment, 5000);
    CHECK((uintptr_t)data % alignment == 0);
    release(filled(data, 5000));
  }
}

static void growth(void) {
  const size_t sizes[] = {100, 300 * KIB, 310 * KIB, MIB, 5 * MIB, 400 * KIB, 2 * MIB, 50};
  struct block block = {0};
  for (size_t i = 0; i < COUNT(sizes); i++) block = resized(block, sizes[i]);
  release(block);
  release(zeroed(2 * MIB));
}

static void isolated(void) {
  for (size_t size = 40; size < MIB; size *= 100) {
    release(resized(filled(sticky_isolated_alloc(size, 0, 0), size), 2 * size));
  }
}

static void* trade(void* argument) {
  struct block* block = argument;
  release(*block);
  *block = zeroed(3000);
  return NULL;
}

static void threads(void) {
  static char stack[256 * KIB] __attribute__((aligned(64))); /* libc would keep one of its own */
  struct block block = zeroed(3000);
  for (int i = 0; i < 2; i++) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    pthread_t thread = 0;
    const int error = pthread_create(&thread, &attributes, trade, &block);
    CHECK(error == 0 ? pthread_join(thread, NULL) == 0 : error == EAGAIN);
  }
  release(block);
}

static void forks(void) {
  const struct block blocks[] = {zeroed(100), zeroed(MIB)};
  const pid_t child = fork();
  CHECK(child >= 0 || errno == ENOMEM);
  refused += child < 0;
  if (child == 0) {
    for (size_t i = 0; i < COUNT(blocks); i++) release(resized(blocks[i], blocks[i].size / 2));
    release(zeroed(MIB));
    _exit(0);
  }
  int status = 0;
  CHECK(child < 0 || waitpid(child, &status, 0) == child);
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT) {
    (void)fputs("the child aborted\n", stderr);
  } else {
    CHECK(status == 0);
  }
  for (size_t i = 0; i < COUNT(blocks); i++) release(blocks[i]);
}

/* Each kind shows in one of the figures alone. A refused call is repeated. */
static void leak(const char* kind) {
  static volatile char pages[16 * MIB];
  static size_t used;
  if (strcmp(kind, "objects") == 0) {
    while (malloc(1) == NULL) continue;
  } else if (strcmp(kind, "addresses") == 0) {
    while (mmap(NULL, 512 * KIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
      continue;
  } else {
    for (int i = 0; i < 8; i++, used += 4 * KIB) pages[used] = 1;
  }
}

static long kibibytes(const char* path, const char* field) {
  char text[4096] = {0};
  const int file = open(path, O_RDONLY);
  CHECK(file >= 0 && read(file, text, sizeof text - 1) > 0 && close(file) == 0);
  const char* line = strstr(text, field);
  CHECK(line != NULL);
  return strtol(line + strlen(field), NULL, 10);
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } scenarios[] = {{"first", first},       {"slabs", slabs},     {"large", large},
                   {"sparse", sparse},     {"aligned", aligned}, {"growth", growth},
                   {"isolated", isolated}, {"threads", threads}, {"fork", forks}};
  CHECK(argc == 3 || argc == 4);
  size_t chosen = 0;
  while (strcmp(scenarios[chosen].name, argv[1]) != 0) CHECK(++chosen < COUNT(scenarios));
  CHECK(setvbuf(stdout, NULL, _IONBF, 0) == 0); /* a buffer would come from malloc */

  for (long round = strtol(argv[2], NULL, 10); round > 0; round--) {
    refused = 0;
    scenarios[chosen].run();
    if (argc == 4) leak(argv[3]);
    malloc_trim(0);
    printf("%d %zu %ld %ld\n", refused, mallinfo2().uordblks + mallinfo2().hblkhd,
           kibibytes("/proc/self/status", "VmSize:"),
           kibibytes("/proc/self/smaps_rollup", "Pss_Anon:") +
               kibibytes("/proc/self/smaps_rollup", "Pss_Shmem:"));
  }
  return 0;
}
