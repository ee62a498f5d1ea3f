/* With sweep=1 no freed object is reused while a pointer to it exists, wherever that pointer is. */
#include "sweep/victims.h"

#include <semaphore.h>

void* sticky_isolated_alloc(size_t size, size_t alignment, unsigned flags) __attribute__((weak));

static const size_t kSizes[] = {40, 700, 9000, 100000, 600 * KB};

static word global[kVictims];
static __thread word thread_data[kVictims];

static void try_place(word* keep) {
  for (size_t i = 0; i < COUNT(kSizes); i++) try_keeping(keep, (struct trial){kSizes[i]});
}

static void in_a_global(void) { try_place(global); }
static void in_thread_data(void) { try_place(thread_data); }

/* sticky-cc moves this array off the machine's stack, since its address escapes. */
static void on_the_stack(void) {
  word local[kVictims];
  try_place(local);
}

static void on_the_stack_at_a_variable_size(void) {
  word local[opaque(3000)];
  try_place(local + 2000);
}

static sem_t has_offered;
static word* offered[2];

static void* offer_places(void* unused) {
  word local[kVictims] = {0};
  offered[0] = local;
  offered[1] = thread_data;
  sem_post(&has_offered);
  for (;;) pause();
  return unused;
}

static word* place_in_a_thread(size_t which) {
  CHECK(sem_init(&has_offered, 0, 0) == 0);
  start_thread(offer_places, NULL);
  sem_wait(&has_offered);
  return offered[which];
}

static void on_another_stack(void) { try_place(place_in_a_thread(0)); }
static void in_other_thread_data(void) { try_place(place_in_a_thread(1)); }

static word* end_of(void* block, size_t size) {
  return (word*)(must_have(block) + size) - kVictims;
}

static void in_a_small_object(void) { try_place(end_of(malloc(72), 72)); }
static void in_a_middle_object(void) { try_place(end_of(malloc(70000), 70000)); }
static void in_a_large_object(void) { try_place(end_of(malloc(9 * MB), 6 * MB)); }
static void in_a_grown_object(void) { try_place(end_of(realloc(malloc(MB), 3 * MB), 3 * MB)); }
static void in_an_isolated_object(void) { try_place(end_of(sticky_isolated_alloc(80, 0, 0), 80)); }
static void below_the_break(void) { try_place(end_of(sbrk(4 * PAGE), 4 * PAGE)); }

static void in_a_mapping(void) { try_place(end_of(map_pages(2 * MB, PROT_READ | PROT_WRITE), MB)); }

static void in_a_private_file_mapping(void) {
  const int file = open("/proc/self/exe", O_RDONLY);
  try_place(end_of(mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0), PAGE));
}

static void in_a_read_only_mapping(void) {
  for (size_t i = 0; i < COUNT(kSizes); i++) {
    const struct trial trial = {kSizes[i]};
    char* page = map_pages(PAGE, PROT_READ | PROT_WRITE);
    make_victims(&trial, (word*)page);
    CHECK(mprotect(page, PAGE, PROT_READ) == 0);
    free_victims();
    outlast_the_decoys(&trial);
  }
}

static word* in_module(const char* name) {
  return (word*)must_have(dlsym(must_have(dlopen(getenv("PLUGIN"), RTLD_NOW)), name));
}

static void in_a_loaded_module(void) { try_place(in_module("module_data")); }
static void in_its_thread_data(void) { try_place(in_module("module_thread_data")); }

/* The pointer that is kept lies so many quarters into the object, and has these bits too. */
static void try_disguise(size_t quarters, uintptr_t bits) {
  for (size_t i = 0; i < COUNT(kSizes); i++)
    try_keeping(global, (struct trial){kSizes[i], .addend = (kSizes[i] * quarters / 4) + bits});
}

static void pointing_inside(void) { try_disguise(3, 1); }
static void pointing_past_the_end(void) { try_disguise(4, 0); }
static void with_a_tag(void) { try_disguise(0, (0xfff9UL << 48) + 2); }

/* Such an object may end where its slot or its pages do. */
static void pointing_past_a_round_end(void) {
  for (size_t size = 64; size <= MB; size *= 4)
    try_keeping(global, (struct trial){size, .addend = size});
}

static void freed_before_a_fork(void) {
  for (size_t i = 0; i < COUNT(kSizes); i++) {
    const struct trial trial = {kSizes[i]};
    make_victims(&trial, global);
    free_victims();
    const pid_t child = must_fork();
    if (child == 0) outlast_the_decoys(&trial), _exit(0);
    reap(child);
  }
}

/* Only a thread that allocates has a cache of its own to empty. Under strict, what it frees waits
 * for frees that never come, so the decoys are left to the main thread. */
static void* free_and_end(void* unused) {
  free(touched(malloc(1), 1));
  for (size_t i = 0; i < kVictims; i++) free((void*)global[i]);
  return unused;
}

static void freed_by_a_thread_that_ends(void) {
  for (size_t i = 0; i < COUNT(kSizes); i++) {
    const struct trial trial = {kSizes[i]};
    make_victims(&trial, global);
    pthread_join(start_thread(free_and_end, NULL), NULL);
    free_hidden_from(kVictims);
    outlast_the_decoys(&trial);
  }
}

static void freed_by_realloc(void) {
  for (size_t i = 0; i < COUNT(kSizes); i++) {
    const struct trial trial = {kSizes[i]};
    make_victims(&trial, global);
    for (size_t k = 0; k < COUNT(hidden); k++) free(realloc((void*)~hidden[k], 40 * kSizes[i]));
    outlast_the_decoys(&trial);
  }
}

/* The heap is large enough to be swept in slices, and the pointers are in its midst. */
static void in_a_large_heap(void) {
  alloc_bulk(9 * MB);
  word* keep = end_of(malloc(400), 400);
  alloc_bulk(9 * MB);
  try_keeping(keep, (struct trial){3000});
}

/* The victims' slabs fall empty, so they could pass to another size or go back to the system. */
static void in_empty_slabs(void) {
  static void* volatile crowd[8 * MB / 1000];
  const struct trial other = {2500};
  for (size_t i = 0; i < COUNT(crowd); i++) crowd[i] = touched(malloc(1000), 1);
  for (size_t i = 0; i < COUNT(hidden); i++) hidden[i] = ~(uintptr_t)crowd[100 + (i * 500)];
  for (size_t i = 0; i < kVictims; i++) global[i] = ~hidden[i];
  for (size_t i = 0; i < COUNT(crowd); i++) free(crowd[i]), crowd[i] = NULL;
  for (int round = 0; round < 4; round++) {
    for (size_t i = 0; i < COUNT(crowd); i++)
      judge(crowd[i] = new_object(&other), other.size, 1000);
    for (size_t i = 0; i < COUNT(crowd); i++) free(crowd[i]), crowd[i] = NULL;
    if (round % 2 == 1) malloc_trim(0);
  }
}

static void* isolated(size_t size) { return sticky_isolated_alloc(size, 0, 0); }

/* Under sample_side=rear. No slot of the size that is used here ends with a page. */
static void* sampled(size_t size) {
  for (int tries = 0; tries < 1000; tries++) {
    char* object = malloc(size);
    if (ALIGNED(object + size, PAGE)) return object;
    free(object);
  }
  return NULL;
}

static void of_isolated_objects(void) { try_keeping(global, (struct trial){48, isolated, true}); }
static void of_sampled_objects(void) { try_keeping(global, (struct trial){48, sampled, true}); }

static void of_aligned_objects(void) {
  fix_mmap_threshold(); /* else the decoys may rest below newer busy blocks for as long as it runs
                         */
  try_keeping(global, (struct trial){150 * KB, valloc});
}

static void of_large_objects_that_are_unmapped(void) {
  fix_mmap_threshold();
  try_keeping(global, (struct trial){MB});
}

static void of_very_large_objects(void) {
  try_keeping(global, (struct trial){40 * MB, .addend = 30 * MB});
}

static void of_busy_objects(void) {
  for (int round = 0; round < 60; round++) free(touched(malloc(300 * KB), 300 * KB));
  try_keeping(global, (struct trial){300 * KB});
}

static void of_kept_memory(void) {
  CHECK(mallopt(M_TRIM_THRESHOLD, -1) && mallopt(M_MMAP_MAX, 0));
  try_place(global);
}

/* The cases from here on end in a report. The variable SIZE is that of the stale object. */
static struct trial stale_trial;

static char* long_stale_pointer(void) {
  stale_trial.size = strtoul(getenv("SIZE"), NULL, 10);
  try_keeping(global, stale_trial);
  return (char*)global[0];
}

static void mistake_second_free(void) { free(long_stale_pointer()); }
static void mistake_realloc(void) { global[1] = (uintptr_t)realloc(long_stale_pointer(), 10); }
static void mistake_checked_write(void) { memset(long_stale_pointer(), 0, opaque(8)); }
static void mistake_checked_read(void) {
  memcpy((void*)thread_data, long_stale_pointer(), opaque(8));
}

static void mistake_plain_write(void) {
  volatile char* stale = long_stale_pointer();
  stale[stale_trial.size / 2] = 1;
  for (int i = 0; i < 4 * kFewestBatches; i++) run_batch(&stale_trial);
}

MAIN(CASE(in_a_global), CASE(in_thread_data), CASE(on_the_stack),
     CASE(on_the_stack_at_a_variable_size), CASE(on_another_stack), CASE(in_other_thread_data),
     CASE(in_a_small_object), CASE(in_a_middle_object), CASE(in_a_large_object),
     CASE(in_a_grown_object), CASE(in_an_isolated_object), CASE(below_the_break),
     CASE(in_a_mapping), CASE(in_a_private_file_mapping), CASE(in_a_read_only_mapping),
     CASE(in_a_loaded_module), CASE(in_its_thread_data), CASE(pointing_inside),
     CASE(pointing_past_the_end), CASE(with_a_tag), CASE(pointing_past_a_round_end),
     CASE(freed_before_a_fork), CASE(freed_by_a_thread_that_ends), CASE(freed_by_realloc),
     CASE(in_a_large_heap), CASE(in_empty_slabs), CASE(of_isolated_objects),
     CASE(of_sampled_objects), CASE(of_aligned_objects), CASE(of_large_objects_that_are_unmapped),
     CASE(of_very_large_objects), CASE(of_busy_objects), CASE(of_kept_memory),
     CASE(mistake_second_free), CASE(mistake_realloc), CASE(mistake_checked_write),
     CASE(mistake_checked_read), CASE(mistake_plain_write))
