/* MPI libraries leave a buffer's pages pinned for the network adapter after it is freed. They
 * either patch libc to learn when an address loses its page, or tell malloc that none may. Here a
 * pipe holds each pinned page, and what `tee` copies from the pipe is what the adapter would send.
 */
#include "pages/pages.h"

#include <sys/uio.h>

enum { kRounds = 300 };

static struct pin {
  uintptr_t page;
  int pipe[2];
} pins[400];
static int wire[2];

static struct pin* pin_of(uint64_t* page) {
  static size_t oldest;
  for (size_t i = 0; i < COUNT(pins); i++) {
    if (pins[i].page == (uintptr_t)page) return &pins[i];
  }
  struct pin* pin = &pins[oldest++ % COUNT(pins)];
  if (pin->pipe[1] != 0) close(pin->pipe[0]), close(pin->pipe[1]);
  CHECK(pipe(pin->pipe) == 0);
  CHECK(vmsplice(pin->pipe[1], &(struct iovec){page, sizeof *page}, 1, 0) == sizeof *page);
  pin->page = (uintptr_t)page;
  return pin;
}

/* Sends a word from the pages at multiples of 64 KiB, which later blocks are likely to meet. */
static char* transmit(char* block, size_t size) {
  static uint64_t serial;
  CHECK(wire[1] != 0 || pipe(wire) == 0);
  const uintptr_t end = (uintptr_t)must_have(block) + size;
  uintptr_t page = ((uintptr_t)block + (64 * KB) - 1) & -(64 * KB);
  for (int sent = 0; sent < 3 && page + sizeof serial <= end; sent++, page += 64 * KB) {
    uint64_t received = 0;
    *(volatile uint64_t*)page = ++serial;
    CHECK(tee(pin_of((uint64_t*)page)->pipe[0], wire[1], sizeof serial, 0) == sizeof serial);
    CHECK(read(wire[0], &received, sizeof received) == sizeof received);
    CHECKF(received == serial, "message %lu, of %zu bytes, left from an old page", serial, size);
  }
  return block;
}

static void unpin(void* start, size_t size) {
  for (size_t i = 0; i < COUNT(pins); i++) {
    if (pins[i].page - (uintptr_t)start < size) pins[i].page = 0;
  }
}

static long hooked_munmap(void* start, size_t size) {
  unpin(start, size);
  return syscall(SYS_munmap, start, size);
}

static long hooked_madvise(void* start, size_t size, int advice) {
  if (advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE) unpin(start, size);
  return syscall(SYS_madvise, start, size, advice);
}

/* Like UCX's, it takes no target, and so passes on whatever a register holds. */
static long hooked_mremap(void* start, size_t size, size_t new_size, int flags) {
  unpin(start, size);
  return syscall(SYS_mremap, start, size, new_size, flags, (uintptr_t)1 << 44);
}

static long hooked_mmap(void* start, size_t size, int protection, int flags, int file, off_t at) {
  if (flags & MAP_FIXED) unpin(start, size);
  return syscall(SYS_mmap, start, size, protection, flags, file, at);
}

static void divert(const char* name, void* hook) {
  const struct __attribute__((packed)) {
    uint8_t jump_through_next_word[6];
    void* target;
  } patch = {{0xff, 0x25}, hook};
  char* entry = dlsym(dlopen("libc.so.6", RTLD_NOW), name);
  CHECK(mprotect((void*)((uintptr_t)entry & -PAGE), 2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) ==
        0);
  memcpy(entry, &patch, sizeof patch);
}

static void hook_libc(void) {
  CHECK(mallopt(M_TRIM_THRESHOLD, 900 * MB)); /* so that glibc needs no hook on brk */
  divert("munmap", hooked_munmap);
  divert("madvise", hooked_madvise);
  divert("mremap", hooked_mremap);
  divert("mmap", hooked_mmap);
}

static void keep_memory(void) { CHECK(mallopt(M_TRIM_THRESHOLD, -1) && mallopt(M_MMAP_MAX, 0)); }

static void exchange(size_t least, size_t most, size_t alignment) {
  char* buffers[3] = {0};
  uint32_t seed = 1;
  for (int round = 0; round < kRounds; round++) {
    const size_t size = size_between(&seed, least, most), chosen = rnd(&seed) % COUNT(buffers);
    free(buffers[chosen]);
    buffers[chosen] = transmit(memalign(alignment, size), size);
  }
}

static void one_size(void) { exchange(400000, 400000, 16); }
static void many_sizes(void) { exchange(100 * KB, 3 * MB, 16); }
static void page_aligned(void) { exchange(128 * KB, 250 * KB, PAGE); }

static void resized(void) {
  uint32_t seed = 2;
  char* buffer = NULL;
  for (int round = 0; round < kRounds; round++) {
    const size_t size = size_between(&seed, 70 * KB, 2 * MB);
    buffer = transmit(realloc(buffer, size), size);
    if (round % 8 == 0) free(buffer), buffer = NULL;
  }
}

/* Whole slabs fall empty, so the heap would like to purge them. */
static void batches(void) {
  static char* buffers[300];
  for (int round = 0; round < 4; round++) {
    for (size_t i = 0; i < COUNT(buffers); i++) buffers[i] = transmit(malloc(70000), 70000);
    for (size_t i = 0; i < COUNT(buffers); i++) free(buffers[i]);
    alloc_churn(round, 1000);
  }
}

static void hooks_one_size(void) { hook_libc(), one_size(); }
static void hooks_many_sizes(void) { hook_libc(), many_sizes(); }
static void hooks_page_aligned(void) { hook_libc(), page_aligned(); }
static void hooks_realloc(void) { hook_libc(), resized(); }
static void hooks_slabs(void) { hook_libc(), batches(); }
static void hooks_in_a_child(void) { hook_libc(), in_child(many_sizes); }
static void kept_one_size(void) { keep_memory(), one_size(); }
static void kept_many_sizes(void) { keep_memory(), many_sizes(); }
static void kept_page_aligned(void) { keep_memory(), page_aligned(); }
static void kept_realloc(void) { keep_memory(), resized(); }
static void kept_slabs(void) { keep_memory(), batches(); }
static void kept_in_a_child(void) { keep_memory(), in_child(many_sizes); }

/* Memory that is kept must be used again. */
static void levels_off(size_t least, size_t most, bool by_realloc) {
  char* buffers[6] = {0};
  uint32_t seed = 3;
  const size_t bound = memory_in_use() + (3 * COUNT(buffers) * most) + (8 * MB);
  for (int round = 0; round < 800; round++) {
    const size_t size = size_between(&seed, least, most), chosen = rnd(&seed) % COUNT(buffers);
    if (!by_realloc) free(buffers[chosen]);
    buffers[chosen] = touched(by_realloc ? realloc(buffers[chosen], size) : malloc(size), size);
    if (round % 100 != 99) continue;
    CHECKF(memory_in_use() < bound, "%zu MiB in round %d", memory_in_use() / MB, round);
  }
}

static void kept_memory_levels_off(void) {
  CHECK(mallopt(M_TRIM_THRESHOLD, -1));
  levels_off(260 * KB, 1500 * KB, false);
}

static void kept_memory_levels_off_without_mmap(void) {
  CHECK(mallopt(M_MMAP_MAX, 0));
  levels_off(20 * KB, MB, false);
}

static void kept_memory_levels_off_with_realloc(void) {
  keep_memory();
  levels_off(260 * KB, 2 * MB, true);
}

MAIN(CASE(hooks_one_size), CASE(hooks_many_sizes), CASE(hooks_page_aligned), CASE(hooks_realloc),
     CASE(hooks_slabs), CASE(hooks_in_a_child), CASE(kept_one_size), CASE(kept_many_sizes),
     CASE(kept_page_aligned), CASE(kept_realloc), CASE(kept_slabs), CASE(kept_in_a_child),
     CASE(kept_memory_levels_off), CASE(kept_memory_levels_off_without_mmap),
     CASE(kept_memory_levels_off_with_realloc))
