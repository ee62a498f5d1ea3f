/* Correct programs that give advice on whole pages inside tagged blocks. */
#include "support/child.h"

enum { WIPEONFORK = 18, KEEPONFORK = 19, DONTNEED_LOCKED = 24, GUARD_INSTALL = 102, GUARD_REMOVE };
#define BLOCK (5 * PAGE)
#define PART (2 * PAGE)

static char* first_page(char* block) { return block + PAGE - (uintptr_t)block % PAGE; }
static char* with_tag_flipped(char* p) { return (char*)((uintptr_t)p ^ (1UL << 56)); }
static char* without_tag(char* p) { return (char*)((uintptr_t)p << 8 >> 8); }

/* On enough blocks that most tags take part. Afterwards each must work, and still be checked. */
static void on_blocks(void (*act)(char* pages)) {
  char* blocks[6];
  for (size_t i = 0; i < COUNT(blocks); i++) {
    blocks[i] = alloc_filled(BLOCK, 1);
    act(first_page(blocks[i]));
    CHECK(blocks[i][0] == 1 && blocks[i][BLOCK - 1] == 1);
    memset(blocks[i], 2, BLOCK);
    if (i < 2)
      CHECK(death_of(read_byte, with_tag_flipped(first_page(blocks[i]) + PAGE)) == SIGSEGV);
  }
  for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
}

#define ON_BLOCKS(name)                               \
  static void name##_pages(char* pages);              \
  static void name(void) { on_blocks(name##_pages); } \
  static void name##_pages(char* pages)

ON_BLOCKS(discard) { CHECK(!madvise(pages, PART, MADV_DONTNEED) && all_bytes(pages, 0, PART)); }

ON_BLOCKS(discard_without_the_tag) {
  CHECK(!madvise(without_tag(pages), PART, MADV_DONTNEED) && all_bytes(pages, 0, PART));
}

ON_BLOCKS(discard_lazily) {
  CHECK(!madvise(pages, PART, MADV_FREE) && !madvise(pages, PART, MADV_PAGEOUT));
}

ON_BLOCKS(wiped_in_a_child) {
  CHECK(!madvise(pages, PART, WIPEONFORK));
  const pid_t child = fork();
  if (child == 0) _exit(!all_bytes(pages, 0, PART));
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0 && all_bytes(pages, 1, PART));
}

ON_BLOCKS(discard_locked) {
  CHECK(!mlock(pages, PART) && !madvise(pages, PART, DONTNEED_LOCKED));
  CHECK(all_bytes(pages, 0, PART) && !munlock(pages, PART));
}

ON_BLOCKS(discard_that_fails_half_way) {
  CHECK(!mlock(pages + PAGE, PAGE) && madvise(pages, PART, MADV_DONTNEED) && errno == EINVAL);
  CHECK(all_bytes(pages + PAGE, 1, PAGE) && !munlock(pages + PAGE, PAGE));
}

/* As for the stack of a fiber, with its guard page. */
ON_BLOCKS(discard_protected) {
  CHECK(!mprotect(pages, PAGE, PROT_NONE) && !mprotect(pages + PAGE, PAGE, PROT_READ));
  CHECK(!madvise(pages, PART, MADV_DONTNEED) && all_bytes(pages + PAGE, 0, PAGE));
  CHECK(death_of(read_byte, pages) == SIGSEGV && death_of(write_byte, pages + PAGE) == SIGSEGV);
  CHECK(!mprotect(pages, PART, PROT_READ | PROT_WRITE));
}

/* Kernels before 6.13 refuse both. */
ON_BLOCKS(guard_markers) {
  int installed = madvise(pages, PAGE, GUARD_INSTALL);
  CHECK(!madvise(pages, PART, MADV_DONTNEED) && madvise(pages, PAGE, GUARD_REMOVE) == installed);
}

ON_BLOCKS(advice_that_keeps_the_contents) {
  for (int advice = 0; advice <= 25; advice++) {
    if (advice == MADV_DONTNEED || advice == MADV_FREE || advice == DONTNEED_LOCKED) continue;
    madvise(pages, PART, advice);
    CHECKF(all_bytes(pages, 1, PART), "advice %d", advice);
  }
}

MAIN(CASE(discard), CASE(discard_without_the_tag), CASE(discard_lazily), CASE(discard_locked),
     CASE(wiped_in_a_child), CASE(discard_that_fails_half_way), CASE(discard_protected),
     CASE(guard_markers), CASE(advice_that_keeps_the_contents))
