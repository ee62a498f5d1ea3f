/* A client of jemalloc, written against its header. It runs on jemalloc itself too, which shows
 * that the expectations are the manual's. */
#include <errno.h>
#include <jemalloc/jemalloc.h>
#include <string.h>
#include <sys/types.h>

#include "expect.h"

static const size_t kSizes[] = {1, 13, 64, 1000, 4096, 70000, 1048600};

static int all_are(const char* bytes, char value, size_t size) {
  for (size_t i = 0; i < size; i++) {
    if (bytes[i] != value) return 0;
  }
  return 1;
}

static void use_block(size_t size, int log_alignment) {
  const int flags = MALLOCX_LG_ALIGN(log_alignment) | MALLOCX_ZERO;
  const uintptr_t low_bits = ((uintptr_t)1 << log_alignment) - 1;
  char* block = mallocx(size, flags | MALLOCX_TCACHE_NONE | MALLOCX_ARENA(0));
  EXPECT(block != NULL && ((uintptr_t)block & low_bits) == 0);
  size_t real = sallocx(block, 0);
  EXPECT(real >= nallocx(size, flags) && nallocx(size, flags) >= size);
  EXPECT(real == malloc_usable_size(block) && all_are(block, 0, real));
  memset(block, 1, real);

  const size_t kept = real;
  block = rallocx(block, 3 * kept, flags);
  EXPECT(block != NULL && ((uintptr_t)block & low_bits) == 0);
  real = sallocx(block, 0);
  EXPECT(all_are(block, 1, kept) && all_are(block + kept, 0, real - kept));

  const size_t grown = xallocx(block, real + 1, 3, flags);
  EXPECT(grown >= real && grown == sallocx(block, 0) && all_are(block + kept, 0, grown - kept));
  EXPECT(xallocx(block, (size_t)1 << 50, 0, flags) == grown);
  EXPECT(rallocx(block, (size_t)1 << 60, flags) == NULL && all_are(block, 1, kept));
  sdallocx(block, grown > real ? real + 1 : real, flags);
}

static void blocks(void) {
  for (size_t i = 0; i < sizeof kSizes / sizeof *kSizes; i++) {
    sdallocx(malloc(kSizes[i]), kSizes[i], 0);
    sdallocx(mallocx(kSizes[i], 0), nallocx(kSizes[i], 0), 0);
    dallocx(calloc(1, kSizes[i]), 0);
    free(mallocx(kSizes[i], MALLOCX_ALIGN(64)));
    for (int log_alignment = 0; log_alignment <= 21; log_alignment += 3)
      use_block(kSizes[i], log_alignment);
  }
  char* const moved = rallocx(mallocx(100, 0), 100, MALLOCX_ALIGN(8192));
  EXPECT(moved != NULL && (uintptr_t)moved % 8192 == 0);
  const volatile size_t absurd = SIZE_MAX;
  EXPECT(mallocx(absurd, 0) == NULL && nallocx(absurd, 0) == 0);
  EXPECT(mallocx(1, MALLOCX_LG_ALIGN(63)) == NULL && nallocx(1, MALLOCX_LG_ALIGN(63)) == 0);
}

/* Fails unless the value has the size of `type`. */
#define READ(type, name)                                                        \
  ({                                                                            \
    type value;                                                                 \
    size_t size = sizeof value;                                                 \
    EXPECT(mallctl(name, &value, &size, NULL, 0) == 0 && size == sizeof value); \
    value;                                                                      \
  })
#define WRITE(type, name, value) mallctl(name, NULL, NULL, &(type){value}, sizeof(type))
#define CALL(name) mallctl(name, NULL, NULL, NULL, 0)

static size_t allocated_now(void) {
  EXPECT(WRITE(uint64_t, "epoch", 1) == 0);
  return READ(size_t, "stats.allocated");
}

static void statistics(void) {
  enum { COUNT = 4000, SMALL = 5000, LARGE = 8 << 20, TOTAL = (COUNT * SMALL) + LARGE };
  static void* held[COUNT + 1];
  const size_t before = allocated_now();
  const uint64_t epoch = READ(uint64_t, "epoch");
  for (int i = 0; i <= COUNT; i++)
    held[i] = memset(mallocx(i < COUNT ? SMALL : LARGE, 0), 1, SMALL);
  EXPECT(READ(size_t, "stats.allocated") == before);
  const size_t allocated = allocated_now();
  EXPECT(READ(uint64_t, "epoch") > epoch);
  EXPECT(allocated - before > TOTAL * 0.98 && allocated - before < TOTAL * 1.15);
  const size_t active = READ(size_t, "stats.active");
  EXPECT(allocated <= active && active <= READ(size_t, "stats.resident"));
  EXPECT(active <= READ(size_t, "stats.mapped"));
  EXPECT(READ(size_t, "stats.arenas.4096.pactive") * READ(size_t, "arenas.page") == active);
  EXPECT(READ(size_t, "stats.arenas.4096.small.allocated") +
             READ(size_t, "stats.arenas.4096.large.allocated") ==
         allocated);
  for (int i = 0; i <= COUNT; i++) dallocx(held[i], 0);
  EXPECT(CALL("thread.tcache.flush") == 0 && CALL("arena.4096.purge") == 0);
  EXPECT(allocated_now() < before + (TOTAL / 10));
  EXPECT(READ(size_t, "stats.resident") < active / 2);
}

static void names(void) {
  EXPECT(strncmp(READ(const char*, "version"), "5.3.0-", 6) == 0);
  EXPECT(READ(bool, "config.stats") && !READ(bool, "opt.prof") && !READ(bool, "background_thread"));
  EXPECT(READ(size_t, "arenas.quantum") == 16 && READ(bool, "thread.tcache.enabled"));
  EXPECT(READ(unsigned, "thread.arena") < READ(unsigned, "opt.narenas"));
  READ(size_t, "stats.metadata");
  READ(size_t, "stats.retained");
  READ(size_t, "stats.arenas.0.pdirty");
  READ(size_t, "stats.arenas.0.pmuzzy");
  READ(ssize_t, "opt.dirty_decay_ms");
  READ(const char*, "opt.junk");
  READ(const char*, "config.malloc_conf");
  EXPECT(WRITE(bool, "background_thread", false) == 0 && CALL("thread.idle") == 0);

  char name[40];
  snprintf(name, sizeof name, "arena.%u.purge", READ(unsigned, "arenas.narenas"));
  EXPECT(CALL(name) == 0);
  const unsigned arena = READ(unsigned, "arenas.create");
  const unsigned cache = READ(unsigned, "tcache.create");
  EXPECT(arena > 0 && READ(unsigned, "arenas.narenas") == arena + 1);
  dallocx(mallocx(10, MALLOCX_ARENA(arena) | MALLOCX_TCACHE(cache)), MALLOCX_TCACHE(cache));
  EXPECT(WRITE(unsigned, "thread.arena", arena) == 0 && READ(unsigned, "thread.arena") == arena);
  EXPECT(WRITE(unsigned, "thread.arena", 0) == 0 &&
         WRITE(unsigned, "thread.arena", 4000) == EFAULT);
  EXPECT(WRITE(unsigned, "tcache.flush", cache) == 0 &&
         WRITE(unsigned, "tcache.destroy", cache) == 0);
  EXPECT(CALL("arena.0.destroy") == EFAULT);
}

#define FAILS_OR_HOLDS(type, name, value) \
  EXPECT(WRITE(type, name, value) == EFAULT || READ(type, name) == (value))

static void empty_an_arena(const char* format) {
  enum { SIZE = 8 << 20 };
  const unsigned arena = READ(unsigned, "arenas.create");
  EXPECT(mallocx(SIZE, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE) != NULL);
  const size_t before = allocated_now();
  char name[40];
  snprintf(name, sizeof name, format, arena);
  EXPECT(CALL(name) == EFAULT || allocated_now() + (SIZE / 2) < before);
}

/* What is said to be done has been done. */
static void honesty(void) {
  FAILS_OR_HOLDS(ssize_t, "arenas.dirty_decay_ms", -1);
  FAILS_OR_HOLDS(ssize_t, "arena.0.dirty_decay_ms", 0);
  FAILS_OR_HOLDS(ssize_t, "arena.0.muzzy_decay_ms", 100);
  FAILS_OR_HOLDS(size_t, "max_background_threads", 1);
  FAILS_OR_HOLDS(bool, "background_thread", true);
  FAILS_OR_HOLDS(bool, "thread.tcache.enabled", false);
  empty_an_arena("arena.%u.destroy");
  empty_an_arena("arena.%u.reset");
}

/* Walks the bins by a MIB that was taken from the first, whether or not there is one. */
static void walk_bins(const char* first, size_t place, size_t size) {
  size_t mib[8];
  size_t parts = 8;
  EXPECT(mallctlnametomib(first, mib, &parts) == 0 && parts == place + 2);
  size_t value = 0;
  for (mib[place] = 0; mib[place] < READ(unsigned, "arenas.nbins"); mib[place]++)
    EXPECT(mallctlbymib(mib, parts, &value, &size, NULL, 0) == 0);
  mib[place] += 1;
  EXPECT(mallctlbymib(mib, parts, &value, &size, NULL, 0) == ENOENT);
}

static void errors(void) {
  static const char* const kUnknown[] = {"",
                                         ".",
                                         "stats",
                                         "no.such.name",
                                         "stats.allocated.more",
                                         "stats..allocated",
                                         "arena.4000.purge",
                                         "arena.x.purge",
                                         "arena.99999999999999999999.purge",
                                         "a.b.c.d.e.f.g.h.i.j",
                                         "prof.dump"};
  for (size_t i = 0; i < sizeof kUnknown / sizeof *kUnknown; i++)
    EXPECT(CALL(kUnknown[i]) == ENOENT);
  EXPECT(WRITE(size_t, "stats.allocated", 1) == EPERM && WRITE(int, "arena.0.purge", 1) == EPERM);
  EXPECT(WRITE(char, "epoch", 1) == EINVAL && WRITE(long, "background_thread", 0) == EINVAL);
  char bytes[16] = "...............";
  size_t size = 2;
  EXPECT(mallctl("arenas.quantum", bytes, &size, NULL, 0) == EINVAL && size == 2);
  EXPECT(memcmp(bytes, "\20\0.", 3) == 0);
  size = sizeof bytes;
  EXPECT(mallctl("arenas.quantum", bytes, &size, NULL, 0) == EINVAL && size == sizeof(size_t));
}

static void mibs(void) {
  size_t mib[6];
  size_t parts = 6;
  EXPECT(mallctlnametomib("stats.arenas.0.pactive", mib, &parts) == 0 && parts == 4 && mib[2] == 0);
  mib[2] = MALLCTL_ARENAS_ALL;
  size_t pages = 0;
  size_t size = sizeof pages;
  free(malloc(1));
  allocated_now();
  EXPECT(mallctlbymib(mib, parts, &pages, &size, NULL, 0) == 0 && pages > 0);
  EXPECT(mallctlbymib(mib, 3, &pages, &size, NULL, 0) == ENOENT);
  size_t prefix[2];
  parts = 2;
  EXPECT(mallctlnametomib("stats.arenas.0.pactive", prefix, &parts) == 0 && parts == 2);
  EXPECT(memcmp(prefix, mib, sizeof prefix) == 0);
  EXPECT(mallctlnametomib("stats.arenas", prefix, &parts) == 0 && parts == 2);
  EXPECT(mallctlnametomib("stats.nothing", prefix, &parts) == ENOENT);
  walk_bins("arenas.bin.0.size", 2, sizeof(size_t));
  walk_bins("arenas.bin.0.nregs", 2, sizeof(uint32_t));
  walk_bins("stats.arenas.0.bins.0.curregs", 4, sizeof(size_t));
  walk_bins("stats.arenas.4096.bins.0.curslabs", 4, sizeof(size_t));
}

static void print_to(void* stream, const char* text) { fputs(text, stream ? stream : stdout); }

int main(int argc, char** argv) {
  EXPECT(argc == 2);
#define IS(name) (strcmp(argv[1], name) == 0)
  if (IS("blocks")) blocks();
  if (IS("statistics")) statistics();
  if (IS("names")) names();
  if (IS("errors")) errors();
  if (IS("honesty")) honesty();
  if (IS("mibs")) mibs();
  if (IS("json")) malloc_stats_print(print_to, stdout, "J");
  if (IS("text")) malloc_stats_print(NULL, NULL, NULL);
  if (IS("message")) {
    malloc_message = print_to;
    malloc_stats_print(NULL, NULL, "g");
  }
  if (IS("wrong-size")) sdallocx(mallocx(100, 0), 101, 0);
  if (IS("overflow")) memset(mallocx(100, MALLOCX_ALIGN(64)), 0, 101);
  return 0;
}
