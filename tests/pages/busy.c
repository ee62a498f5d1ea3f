/* A large size that the program frees fast and often keeps its pages. */
#include "pages/pages.h"
#include "support/child.h"

static const size_t kSizes[] = {260 * KB, 1000001, 6 * MB};

static void use_once(size_t size) { free(touched(malloc(size), size)); }

/* A pause of the machine can end the busy state, so one undisturbed stretch is what is asked. */
static void check_costs_nothing(void (*round)(size_t), size_t size) {
  prepare_to_trap_calls(NULL);
  for (int tries = 0;; tries++) {
    const long before = page_faults();
    calls_are_trapped = 1;
    for (int i = 0; i < 20; i++) round(size);
    const bool called = !calls_are_trapped;
    calls_are_trapped = 0;
    const long faults = page_faults() - before;
    if (!called && faults == 0) return;
    CHECKF(tries < 40, "%zu bytes: %ld faults, and %s system call", size, faults,
           called ? "a" : "no");
  }
}

static void use_three(size_t size) {
  char* blocks[3];
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = touched(calloc(size, 1), size);
  for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
}

static void use_about(size_t size) {
  static uint32_t seed;
  use_once(size_between(&seed, size - (size / 16), size));
}

static void costs_nothing(void) {
  for (size_t i = 0; i < COUNT(kSizes); i++) check_costs_nothing(use_once, kSizes[i]);
}

static void costs_nothing_in_threes(void) { check_costs_nothing(use_three, 500 * KB); }
static void costs_nothing_with_like_sizes(void) { check_costs_nothing(use_about, 900 * KB); }
static void costs_nothing_in_a_child(void) { make_busy(MB), in_child(costs_nothing); }

static void returns_zeroed_in_place_and_late(void) {
  for (size_t i = 0; i < COUNT(kSizes); i++) {
    uintptr_t places[24] = {0};
    size_t returns = 0;
    make_busy(kSizes[i]);
    for (size_t round = 1; round < COUNT(places); round++) {
      const size_t size = kSizes[i] - (round % 3 * 1000);
      char* block = must_have(malloc(size));
      CHECKF(all_bytes(block, 0, size), "a block of %zu bytes is not zero", size);
      CHECK(malloc_usable_size(block) == size);
      places[round] = (place_of(block) + size - 1) / PAGE;
      CHECKF(places[round] != places[round - 1], "%zu bytes came straight back", size);
      for (size_t earlier = 1; earlier < round; earlier++)
        returns += places[earlier] == places[round];
      free(memset(block, 0x5a, size));
    }
    CHECKF(returns > 0, "no block of %zu bytes came back in place", kSizes[i]);
  }
}

static void keeps_its_guard_page(void) {
  make_busy(MB);
  char* block = must_have(malloc(MB - (64 * KB)));
  CHECK(death_of(read_byte, block + MB - (64 * KB)) == SIGSEGV);
}

/* The kernel reads, so that a closed page is an error and no signal. */
static bool is_open(const char* address) {
  static int ends[2];
  char byte = 0;
  CHECK(ends[1] != 0 || pipe(ends) == 0);
  return syscall(SYS_write, ends[1], address, 1) == 1 && read(ends[0], &byte, 1) == 1;
}

static void check_never_busy(size_t size) {
  for (int round = 0; round < 100; round++) {
    char* block = touched(malloc(size), 32 * KB);
    free(block);
    CHECKF(!is_open(block) && !is_open(block + size - 1), "%zu freed bytes are open", size);
  }
}

static void never_above_32_mib(void) { check_never_busy(33 * MB); }

static void never_above_a_fixed_threshold(void) {
  make_busy(2 * MB);
  CHECK(mallopt(M_MMAP_THRESHOLD, MB));
  check_never_busy(2 * MB);
  check_never_busy(1100 * KB);
  make_busy(512 * KB);
}

static void never_when_freed_seldom(void) {
  for (int round = 0; round < 12; round++, usleep(50000)) {
    char* block = touched(malloc(300 * KB), 300 * KB);
    free(block);
    CHECKF(!is_open(block), "the block of round %d is open", round);
  }
}

static void strict_has_none(void) {
  for (size_t i = 0; i < COUNT(kSizes); i++) check_never_busy(kSizes[i]);
}

static size_t fill_with_busy_blocks(void) {
  const size_t bound = memory_in_use() + (4 * MB);
  make_busy(8 * MB);
  CHECK(memory_in_use() > bound);
  return bound;
}

static void goes_back_when_the_program_moves_on(void) {
  const size_t bound = fill_with_busy_blocks();
  for (int naps = 0; memory_in_use() > bound; naps++, usleep(20000)) {
    CHECKF(naps < 50 * PATIENCE_S, "%zu KiB too many stay", (memory_in_use() - bound) / KB);
    for (int i = 0; i < 2000; i++) free(malloc(64));
  }
}

static void goes_back_at_malloc_trim(void) {
  const size_t bound = fill_with_busy_blocks();
  malloc_trim(0);
  CHECK(memory_in_use() <= bound);
}

/* The cases from here on are mistakes, and end in a report. */
static char* freed_busy_block(size_t size) {
  for (int tries = 0;; tries++) {
    CHECKF(tries < 10, "freed blocks of %zu bytes are closed", size);
    make_busy(size);
    char* block = touched(malloc(size), size);
    free(block);
    if (is_open(block)) return block;
  }
}

static void write_after_free(size_t size, size_t offset) {
  freed_busy_block(size)[offset] = 1;
  for (int round = 0; round < 100; round++) use_once(size);
}

static void mistake_write_at_the_start(void) { write_after_free(MB, 0); }
static void mistake_write_in_the_middle(void) { write_after_free(3 * MB, 1234567); }
static void mistake_write_at_the_end(void) { write_after_free(300001, 300000); }
static void mistake_copy(void) { memset(freed_busy_block(MB), 1, opaque(100)); }
static void mistake_second_free(void) { free(freed_busy_block(MB)); }

MAIN(CASE(costs_nothing), CASE(costs_nothing_in_threes), CASE(costs_nothing_with_like_sizes),
     CASE(costs_nothing_in_a_child), CASE(returns_zeroed_in_place_and_late),
     CASE(keeps_its_guard_page), CASE(never_above_32_mib), CASE(never_above_a_fixed_threshold),
     CASE(never_when_freed_seldom), CASE(strict_has_none),
     CASE(goes_back_when_the_program_moves_on), CASE(goes_back_at_malloc_trim),
     CASE(mistake_write_at_the_start), CASE(mistake_write_in_the_middle),
     CASE(mistake_write_at_the_end), CASE(mistake_copy), CASE(mistake_second_free))
