/* pattern KEY=NUMBER...: one allocation pattern, as harness/patterns.py draws them. It prints a sum
 * of all that it has read back, which must be the same under any allocator. */
#include <pthread.h>
#include <string.h>

#include "probe.h"

enum { kTurns = 12, kCacheLine = 64, kMostThreads = 2 };
/* As in harness/patterns.py. */
enum { kAnyOrder, kOldestFirst, kAllAtOnce, kYoungestMostly };
enum { kMalloc, kCalloc, kAligned, kGrowing, kShrinking };

struct object {
  unsigned char* bytes;
  size_t used;
};

struct worker {
  pthread_t thread;
  size_t number;
  uint64_t sum;
};

static struct {
  size_t least_bits, most_bits; /* sizes lie between these powers of two */
  size_t sizes;                 /* how many different ones */
  size_t drifts;                /* sizes rise as the run goes on */
  size_t lifetime, call, percent_used, threads, swaps, live_bytes, total_bytes, seed;
} plan;
static struct object* shelves[kMostThreads];
static size_t shelf_size, steps_per_turn;
static pthread_barrier_t barrier;

static size_t setting(char** words, const char* key) {
  const size_t length = strlen(key);
  for (; *words != NULL; words++) {
    if (strncmp(*words, key, length) == 0) return strtoul(*words + length, NULL, 10);
  }
  require(0, key);
  return 0;
}

static size_t draw_size(uint64_t* random, size_t turn) {
  uint64_t kind = (random_below(random, plan.sizes) + plan.seed) * 0x9e3779b97f4a7c15U;
  const size_t octaves = plan.most_bits - plan.least_bits;
  const size_t octave = plan.drifts ? turn * octaves / kTurns : random_below(&kind, octaves);
  const size_t least = (size_t)1 << (plan.least_bits + octave);
  return least + random_below(&kind, least);
}

static void* present(void* block) {
  require(block != NULL, "allocation");
  return block;
}

static struct object create(size_t size, int filler) {
  const size_t used = ((size - 1) * plan.percent_used / 100) + 1;
  unsigned char* bytes = NULL;
  if (plan.call == kGrowing) {
    const size_t step = (used / 6) + 1;
    for (size_t filled = 0; filled < used; filled += step) {
      bytes = present(realloc(bytes, filled + step));
      memset(bytes + filled, filler, step);
    }
    return (struct object){bytes, used};
  }
  if (plan.call == kCalloc) bytes = calloc(size, 1);
  if (plan.call == kAligned) bytes = aligned_alloc(kCacheLine, (size | (kCacheLine - 1)) + 1);
  if (plan.call == kMalloc || plan.call == kShrinking) bytes = malloc(size);
  memset(present(bytes), filler, used);
  if (plan.call != kShrinking) return (struct object){bytes, used};
  return (struct object){present(realloc(bytes, (used / 3) + 1)), (used / 3) + 1};
}

static uint64_t consume(struct object* object) {
  uint64_t sum = 0;
  for (size_t at = 0; at < object->used; at += kCacheLine) sum += object->bytes[at];
  free(object->bytes);
  *object = (struct object){NULL, 0};
  return sum;
}

/* Which object makes room for the next. The shelf is first filled in order. */
static size_t next_place(uint64_t* random, size_t step) {
  if (step < shelf_size || plan.lifetime == kOldestFirst || plan.lifetime == kAllAtOnce)
    return step % shelf_size;
  const int among_young = plan.lifetime == kYoungestMostly && random_below(random, 10) != 0;
  return random_below(random, among_young ? (shelf_size / 50) + 1 : shelf_size);
}

static void* work(void* argument) {
  struct worker* const worker = argument;
  uint64_t random = plan.seed + worker->number;
  uint64_t sum = 0;
  for (size_t turn = 0; turn < kTurns; turn++) {
    struct object* const shelf = shelves[(worker->number + (turn * plan.swaps)) % plan.threads];
    for (size_t step = turn * steps_per_turn; step < (turn + 1) * steps_per_turn; step++) {
      const size_t place = next_place(&random, step);
      const size_t leaving = plan.lifetime == kAllAtOnce && place == 0 ? shelf_size : 1;
      for (size_t i = 0; i < leaving; i++) sum += consume(&shelf[place + i]);
      shelf[place] = create(draw_size(&random, turn), (int)(step % 255) + 1);
    }
    pthread_barrier_wait(&barrier);
  }
  worker->sum = sum;
  return NULL;
}

int main(int argc, char** argv) {
  (void)argc;
#define READ(key) plan.key = setting(argv, #key "=")
  READ(least_bits), READ(most_bits), READ(sizes), READ(drifts), READ(lifetime), READ(call);
  READ(percent_used), READ(threads), READ(swaps), READ(live_bytes), READ(total_bytes), READ(seed);
  require(plan.threads >= 1 && plan.threads <= kMostThreads, "one or two threads");

  /* A call costs about as much as so many bytes, which gives all patterns a like running time. */
  enum { kTrials = 1200, kBytesPerCall = 500 };
  uint64_t random = plan.seed;
  size_t mean = 0;
  for (size_t i = 0; i < kTrials; i++) mean += draw_size(&random, i % kTurns);
  mean = (mean / kTrials) + 1;
  shelf_size = (plan.live_bytes / mean / plan.threads) + 3;
  steps_per_turn = (plan.total_bytes / (mean + kBytesPerCall) / plan.threads / kTurns) + 1;

  struct worker workers[kMostThreads] = {{.number = 0}, {.number = 1}};
  for (size_t i = 0; i < plan.threads; i++) shelves[i] = map_table(shelf_size * sizeof *shelves[i]);
  pthread_barrier_init(&barrier, NULL, plan.threads);
  if (plan.threads > 1)
    require(pthread_create(&workers[1].thread, NULL, work, &workers[1]) == 0, "pthread_create");
  work(&workers[0]);
  if (plan.threads > 1) pthread_join(workers[1].thread, NULL);
  printf("%llu\n", (unsigned long long)workers[0].sum + workers[1].sum);
  return 0;
}
