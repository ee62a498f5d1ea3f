/* Under the kernel's limits, malloc succeeds where glibc's does, and otherwise returns NULL. */
#include "pages/pages.h"

static void* do_nothing(void* unused) { return unused; }

/* Makes mappings until only `spare` more are allowed. */
static struct range use_up_mappings(long spare) {
  const long count = proc_value("/proc/sys/vm/max_map_count", "") - mapping_count() - spare;
  char* start = map_pages((count + 2) * PAGE, PROT_NONE);
  for (long page = 1; page < count; page += 2) {
    if (mprotect(start + (page * PAGE), PAGE, PROT_READ) != 0) break;
  }
  return (struct range){start, (count + 2) * PAGE};
}

static void allocate_beside_mappings(size_t least, size_t most, size_t alignment) {
  uint32_t seed = 1;
  for (int i = 0; i < 11000; i++) {
    char* block = memalign(alignment, size_between(&seed, least, most));
    CHECKF(block != NULL, "large block %d was refused", i);
    *block = 1;
  }
  for (int i = 0; i < 100000; i++) CHECKF(malloc(100), "small block %d was refused", i);
  CHECK(pthread_join(start_thread(do_nothing, NULL), NULL) == 0);
}

static void many_mappings(void) {
  use_up_mappings(20000);
  allocate_beside_mappings(280000, 280000, 16);
}

static void many_mappings_made_late(void) {
  free_chain(alloc_bulk(6 * MB));
  for (int i = 0; i < 300; i++) must_have(malloc(MB));
  use_up_mappings(20000);
  allocate_beside_mappings(128 * KB, 600 * KB, PAGE);
}

static void many_mappings_in_a_child(void) {
  free(alloc_filled(MB, 1));
  in_child(many_mappings);
}

/* Any request may be refused, but each returns, and what was stored stays. */
static void work_without_mappings(size_t hole_size) {
  static const size_t kSizes[] = {MB, 70, 5000, 90000, 300 * KB, 20 * MB};
  char* blocks[160];
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = touched(malloc(hole_size), hole_size);
  for (size_t i = 0; i < COUNT(blocks); i++) {
    if (i % 10 >= 5) free(blocks[i]), blocks[i] = NULL;
  }
  char* kept = alloc_filled(500 * KB, 3);
  const struct range own = use_up_mappings(-10);
  while (mmap(NULL, PAGE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) continue;
  alarm(10);
  for (size_t i = 0; i < 4 * COUNT(kSizes); i++) {
    const size_t size = kSizes[i % COUNT(kSizes)];
    char* block = i % 4 == 3 ? memalign(64 * KB, size) : calloc(size, 1);
    CHECK(block != NULL ? block[size / 2]++ == 0 && block[size - 1]++ == 0 : errno == ENOMEM);
    free(block);
    char* moved = realloc(kept, (500 * KB) + size);
    kept = moved != NULL ? moved : kept;
    CHECK(all_bytes(kept, 3, 500 * KB));
  }
  for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
  malloc_trim(0);
  CHECK(munmap(own.start, own.size) == 0);
  for (size_t i = 0; i < COUNT(kSizes); i++) free(touched(malloc(kSizes[i]), kSizes[i]));
}

static void no_mappings_left(void) { work_without_mappings(50000); }
static void no_mappings_left_among_large_blocks(void) { work_without_mappings(270 * KB); }
static void no_mappings_left_in_a_child(void) { free(malloc(MB)), in_child(no_mappings_left); }

static void lower_limit(int resource, size_t bytes) {
  CHECK(setrlimit(resource, &(struct rlimit){bytes, bytes}) == 0);
}

/* Freed blocks must not keep the program from mapping what it has room for. */
static void map_beside_freed_blocks(size_t block_size, size_t own_size) {
  for (int round = 0; round < 100; round++) {
    char* block = must_have(malloc(block_size + (round * PAGE)));
    block[0] = 1;
    free(block);
    char* own = mmap(NULL, own_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECKF(own != MAP_FAILED, "round %d: %zu MiB are mapped", round, addresses_in_use() / MB);
    munmap(own, own_size);
  }
}

static void late_address_limit(void) {
  lower_limit(RLIMIT_AS, 300 * MB);
  map_beside_freed_blocks(6 * MB, 48 * MB);
}

static void late_address_limit_in_a_child(void) { free(malloc(MB)), in_child(late_address_limit); }

static void late_address_limit_by_prlimit(void) {
  alloc_churn(1, 2000);
  CHECK(prlimit(0, RLIMIT_AS, &(struct rlimit){500 * MB, 500 * MB}, NULL) == 0);
  map_beside_freed_blocks(40 * MB, 100 * MB);
}

static void late_data_limit(void) {
  lower_limit(RLIMIT_DATA, 200 * MB);
  map_beside_freed_blocks(6 * MB, 48 * MB);
}

static void address_limit_below_what_was_freed(void) {
  for (int i = 0; i < 40; i++) free(must_have(malloc(12 * MB)));
  set_limit(RLIMIT_AS, 256 * MB);
  char* block = must_have(malloc(150 * MB));
  CHECK(malloc(150 * MB) == NULL && errno == ENOMEM);
  free(block);
  free_chain(alloc_bulk(30 * MB));
  must_have(malloc(150 * MB));
}

static void lock_all_as_nobody(void) {
  set_limit(RLIMIT_MEMLOCK, 8 * MB);
  become_nobody();
  CHECKF(mlockall(MCL_CURRENT | MCL_FUTURE) == 0, "mlockall failed, errno %d", errno);
}

static void locked_with_many_sizes(void) {
  lock_all_as_nobody();
  for (size_t size = 16; size < 16 * KB; size += 1 + (size / 14)) alloc_filled(size, 1);
}

static void locked_with_middle_sizes(void) {
  lock_all_as_nobody();
  for (size_t size = 16 * KB; size < 200 * KB; size += size / 4) alloc_filled(size, 1);
}

static void locked_with_large_blocks(void) {
  lock_all_as_nobody();
  for (size_t round = 0; round < 60; round++) free(alloc_filled(MB + (round * PAGE), 1));
  CHECK(malloc(16 * MB) == NULL && errno == ENOMEM);
  alloc_filled(100, 1);
}

/* The limit is met within three rounds if a lock outlives its block. */
static void locks_end_with_their_blocks(void) {
  fix_mmap_threshold();
  set_limit(RLIMIT_MEMLOCK, 8 * MB);
  become_nobody();
  for (int round = 0; round < 8; round++) {
    char* secret = alloc_filled(3 * MB, 1);
    CHECKF(mlock(secret, 3 * MB) == 0, "mlock failed in round %d", round);
    free(secret);
    alloc_filled(3 * MB, 2);
  }
}

/* The heap's place is random, so each try is a new process. */
static void reserve_64_tib_after(void (*work)(void)) {
  if (restarted()) return work(), (void)map_pages((size_t)64 << 40, PROT_NONE);
  for (int i = 0; i < 12; i++) in_child(restart);
}

static void little_work(void) { free(malloc(1)); }
static void much_work(void) { must_have(malloc(GB)), alloc_churn(1, 500); }
static void thread_work(void) { pthread_join(start_thread(churn_thread, NULL), NULL); }

static void room_for_64_tib(void) { reserve_64_tib_after(little_work); }
static void room_for_64_tib_beside_large_blocks(void) { reserve_64_tib_after(much_work); }
static void room_for_64_tib_beside_threads(void) { reserve_64_tib_after(thread_work); }

MAIN(CASE(many_mappings), CASE(many_mappings_made_late), CASE(many_mappings_in_a_child),
     CASE(no_mappings_left), CASE(no_mappings_left_among_large_blocks),
     CASE(no_mappings_left_in_a_child), CASE(late_address_limit),
     CASE(late_address_limit_in_a_child), CASE(late_address_limit_by_prlimit),
     CASE(late_data_limit), CASE(address_limit_below_what_was_freed), CASE(locked_with_many_sizes),
     CASE(locked_with_middle_sizes), CASE(locked_with_large_blocks),
     CASE(locks_end_with_their_blocks), CASE(room_for_64_tib),
     CASE(room_for_64_tib_beside_large_blocks), CASE(room_for_64_tib_beside_threads))
