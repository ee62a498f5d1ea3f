/* The quarantines are as long as docs/guarantees.md and docs/hardening.md say, whatever else the
 * program does, and a freed object stays freed. */
#include "pages/pages.h"

#include <semaphore.h>
#include <stickymalloc.h>
#include <sys/sysinfo.h>

enum { kRounds = 400 };

/* Replaces blocks among live ones, in runs of two sizes, and calls `disturb` after each free. No
 * new block may lie on one of the last `promised`, or on any of another size if `for_good`. */
static void replace_large_blocks(size_t one, size_t other, void (*disturb)(int round), int promised,
                                 bool for_good) {
  static struct range blocks[kRounds];
  enum { kLive = 20 };
  for (int round = 0; round < kRounds; round++) {
    if (round >= kLive) free(blocks[round - kLive].start), disturb(round);
    const size_t size = round % 80 < 30 ? one : other;
    char* block = must_have(malloc(size));
    for (int later = 0; later <= round - kLive; later++) {
      const struct range old = blocks[round - kLive - later];
      if (later >= promised && !(for_good && old.size != size)) continue;
      CHECKF(!overlap((uintptr_t)block, size, (uintptr_t)old.start, old.size),
             "%zu bytes lie on a block of %zu after %d later frees", size, old.size, later);
    }
    block[0] = block[size - 1] = 1;
    blocks[round] = (struct range){block, size};
  }
}

static void check_large_quarantine(size_t one, size_t other, void (*disturb)(int round)) {
  const bool strict = has_option("hardening=strict");
  if (!strict) fix_mmap_threshold(); /* else the sizes would become busy */
  replace_large_blocks(one, other, disturb, strict ? 128 : 32, false);
}

static void leave_alone(int round) { (void)round; }
static void trim(int round) { (void)round, malloc_trim(0); }

static size_t more_than_the_machine_has(void) {
  struct sysinfo machine;
  CHECK(sysinfo(&machine) == 0);
  return ((machine.totalram + machine.totalswap) * machine.mem_unit) + (16 * MB);
}

static void ask_malloc(int round) {
  if (round == 60) free(malloc(more_than_the_machine_has()));
}

static void ask_memalign(int round) {
  if (round % 100 == 60) free(memalign(2 * MB, 2 * more_than_the_machine_has()));
}

static void ask_realloc(int round) {
  static char* block;
  if (block == NULL) block = alloc_filled(MB, 4);
  if (round % 100 != 60) return;
  char* grown = realloc(block, more_than_the_machine_has());
  block = grown != NULL ? grown : block;
  CHECK(all_bytes(block, 4, MB));
}

static void smaller_after_larger(void) { check_large_quarantine(MB, 300000, leave_alone); }
static void much_smaller_after_larger(void) {
  check_large_quarantine(4 * MB, 260 * KB, leave_alone);
}
static void larger_after_smaller(void) { check_large_quarantine(300000, 2 * MB, leave_alone); }
static void trim_keeps_the_quarantine(void) { check_large_quarantine(MB, MB, trim); }
static void trim_keeps_it_for_two_sizes(void) { check_large_quarantine(3 * MB, 270 * KB, trim); }
static void trim_keeps_it_in_a_child(void) { in_child(trim_keeps_the_quarantine); }
static void refused_malloc(void) { check_large_quarantine(450000, 450000, ask_malloc); }
static void refused_memalign(void) { check_large_quarantine(MB, 450000, ask_memalign); }
static void refused_realloc(void) { check_large_quarantine(450000, MB, ask_realloc); }

static void strict_large_sizes_keep_their_addresses(void) {
  replace_large_blocks(MB, 300000, leave_alone, 128, true);
}

static void strict_large_sizes_keep_them_after_trim(void) {
  replace_large_blocks(400 * KB, 2 * MB, trim, 128, true);
}

static void refusals_leave_no_mappings(void) {
  free(alloc_filled(MB, 1));
  const size_t addresses = addresses_in_use();
  const long mappings = mapping_count();
  for (size_t times = 1; times < 20; times++) {
    if (malloc(times * more_than_the_machine_has())) return; /* this kernel grants anything */
  }
  CHECKF(addresses_in_use() <= addresses, "%zu KiB more", (addresses_in_use() - addresses) / KB);
  CHECK(mapping_count() <= mappings);
}

/* Strict keeps callers apart, so all objects come from this one. */
__attribute__((noipa)) static char* from_one_caller(size_t size) {
  return touched(malloc(size), 1);
}

/* In a child, since freed slots of an earlier size would be among those that one waits behind. */
static void check_slot_quarantine(size_t size, size_t promised_bytes) {
  static struct {
    uintptr_t place;
    size_t round;
  } last_free[1 << 17];
  const pid_t child = must_fork();
  if (child != 0) return reap(child);
  const size_t before = mallinfo2().uordblks;
  from_one_caller(size);
  const size_t slot = mallinfo2().uordblks - before;
  CHECK(slot >= size);
  size_t returns = 0;
  for (size_t round = 0; round < 6 * (promised_bytes / slot) + 300; round++) {
    char* object = from_one_caller(size);
    const uintptr_t place = place_of(object);
    const size_t entry = (place / slot) % COUNT(last_free);
    if (last_free[entry].place == place) {
      const size_t waited = (round - last_free[entry].round) * slot;
      CHECKF(waited + slot > promised_bytes, "%zu bytes came back after %zu KiB", size,
             waited / KB);
      returns++;
    }
    last_free[entry].place = place;
    last_free[entry].round = round;
    free(object);
    if (round % 5000 == 4999) malloc_trim(0);
  }
  CHECKF(returns > 0 || has_option("sweep=1"), "no slot of %zu bytes came back", size);
  _exit(0);
}

static void strict_smallest_slots_wait(void) { check_slot_quarantine(8, 256 * KB); }

static void strict_small_slots_wait(void) {
  for (size_t size = 20; size < 500; size *= 2) check_slot_quarantine(size, 256 * KB);
}

static void strict_middle_slots_wait(void) {
  for (size_t size = 600; size < 256 * KB; size *= 3) check_slot_quarantine(size, MB);
}

static char* contested;
static sem_t cue, freed;
static volatile int steps_to_go;

static void* free_on_cue(void* unused) {
  free(malloc(1));
  sem_post(&freed);
  sem_wait(&cue);
  free(contested);
  sem_post(&freed);
  return unused;
}

enum { kSingleStep = 0x100 };

/* The other thread may have to wait for a lock that this one holds, so the wait for it is limited.
 */
static void on_step(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)info;
  if (steps_to_go-- > 0) return;
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_EFL] &= ~kSingleStep;
  sem_post(&cue);
  for (int i = 0; i < 10 && sem_trywait(&freed) != 0; i++) usleep(500);
}

/* Another thread frees the object once realloc has run for so many instructions. */
static void race(int steps, size_t from, size_t to) {
  close(STDERR_FILENO);
  contested = must_have(realloc(malloc(from / 2), from));
  CHECK(sem_init(&cue, 0, 0) == 0 && sem_init(&freed, 0, 0) == 0);
  const pthread_t thread = start_thread(free_on_cue, NULL);
  sem_wait(&freed);
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
  steps_to_go = steps;
  __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | kSingleStep);
  const char* resized = realloc(contested, to);
  steps_to_go = 0;
  pthread_join(thread, NULL);
  _exit(resized != contested || sticky_remaining(contested) != 0);
}

/* Without a report, the only right outcome is that the object was resized in place, then freed. */
static void race_realloc_with_free(size_t from, size_t to) {
  for (int steps = 0; steps < 900; steps += 10 + (steps / 20)) {
    const pid_t child = must_fork();
    if (child == 0) race(steps, from, to);
    const int status = wait_status(child);
    CHECKF(status == 0 || WTERMSIG(status) == SIGABRT || WTERMSIG(status) == SIGSEGV,
           "the object outlived a free after %d instructions, wait status %#x", steps, status);
  }
}

static void free_races_with_growth(void) { race_realloc_with_free(640 * KB, 900 * KB); }
static void free_races_with_shrinking(void) { race_realloc_with_free(2 * MB, 1200 * KB); }
static void free_races_with_a_move(void) { race_realloc_with_free(640 * KB, 30 * MB); }

MAIN(CASE(smaller_after_larger), CASE(much_smaller_after_larger), CASE(larger_after_smaller),
     CASE(trim_keeps_the_quarantine), CASE(trim_keeps_it_for_two_sizes),
     CASE(trim_keeps_it_in_a_child), CASE(refused_malloc), CASE(refused_memalign),
     CASE(refused_realloc), CASE(refusals_leave_no_mappings),
     CASE(strict_large_sizes_keep_their_addresses), CASE(strict_large_sizes_keep_them_after_trim),
     CASE(strict_smallest_slots_wait), CASE(strict_small_slots_wait),
     CASE(strict_middle_slots_wait), CASE(free_races_with_growth), CASE(free_races_with_shrinking),
     CASE(free_races_with_a_move))
