/* Programs that lose objects, or only seem to. Each size is used in one place, and names it. */
#include "pages/pages.h"

#include <semaphore.h>

#define APART __attribute__((noinline))
#define WEAK __attribute__((weak))

WEAK void __lsan_ignore_object(const void* object);
WEAK void __lsan_disable(void);
WEAK void __lsan_enable(void);
WEAK void* sticky_isolated_alloc(size_t size, size_t alignment, unsigned flags);

typedef void* volatile link_t;

static link_t global;
static __thread link_t thread_data;

#ifdef DEFAULT_SUPPRESSIONS
const char* __lsan_default_suppressions(void) { return "# built in\nleak:lose_few\n"; }
#endif

APART static void wipe_stack(void) {
  volatile char area[32 * KB];
  for (size_t i = 0; i < sizeof area; i++) area[i] = 0;
}

/* Runs a step and leaves none of its pointers on the stack. */
APART static void step(void (*action)(void)) {
  action();
  wipe_stack();
}

#define STEP(name)                            \
  APART static void do_##name(void);          \
  static void name(void) { step(do_##name); } \
  APART static void do_##name(void)

#define LOSE(object) (global = must_have(object), global = NULL)
#define NEW(size) ((link_t*)must_have(calloc(size, 1)))

APART void lose_few(void) {
  for (size_t i = 0; i < opaque(3); i++) LOSE(malloc(1000));
}

APART void lose_many(void) {
  for (size_t i = 0; i < opaque(200); i++) LOSE(malloc(24));
}

APART void lose_a_tree(void) {
  link_t* root = NEW(64);
  for (size_t i = 0; i < opaque(4); i++) root[i] = (void*)NEW(500);
  LOSE((void*)root);
}

STEP(one_object) { LOSE(malloc(77)); }

STEP(three_sites) {
  lose_few();
  LOSE(malloc(300000));
  lose_many();
}

STEP(every_family) {
  LOSE(calloc(5, 21));
  LOSE(realloc(malloc(10), 20000));
  LOSE(aligned_alloc(4096, 8192));
  LOSE(strdup("twelve bytes"));
  LOSE(realloc(malloc(MB), 3 * MB));
}

STEP(isolated_object) { LOSE(sticky_isolated_alloc(90, 0, 0)); }

STEP(tree) { lose_a_tree(); }

/* Too long for a recursive walk. */
static link_t* chain(size_t length) {
  link_t* head = NULL;
  for (size_t i = 0; i < length; i++) {
    link_t* node = NEW(16);
    node[0] = (void*)head;
    head = node;
  }
  return head;
}

STEP(long_chain) { LOSE((void*)chain(opaque(200000))); }

STEP(cycle) {
  link_t* first = NEW(40);
  link_t* second = NEW(56);
  first[0] = (void*)second;
  second[0] = (void*)first;
}

STEP(pointing_to_itself) {
  link_t* object = NEW(48);
  object[0] = (void*)object;
}

STEP(held_by_a_freed_object) {
  link_t* holder = NEW(128);
  holder[8] = malloc(33);
  free((void*)holder);
}

static void* lose_in_thread(void* unused) {
  one_object();
  return unused;
}

STEP(lost_by_a_thread) { pthread_join(start_thread(lose_in_thread, NULL), NULL); }

static void* lose_and_leave_it_on_the_stack(void* unused) {
  link_t copies[400];
  copies[0] = malloc(77);
  return copies[0] != NULL ? unused : NULL;
}

STEP(lost_on_an_ended_stack) {
  pthread_join(start_thread(lose_and_leave_it_on_the_stack, NULL), NULL);
}

static void* outlive(void* first) {
  pthread_join((pthread_t)first, NULL);
  exit(0);
}

static void lost_after_the_first_thread(void) {
  one_object();
  start_thread(outlive, (void*)pthread_self());
  pthread_exit(NULL);
}

STEP(lost_beside_reachable) {
  for (size_t i = 0; i < opaque(10); i++) {
    link_t* node = NEW(32);
    if (i % 5 == 0) continue;
    node[0] = thread_data;
    thread_data = (void*)node;
  }
}

STEP(all_freed) { alloc_churn(1, 2000); }
STEP(from_a_global) { global = malloc(10); }
STEP(from_thread_data) { thread_data = malloc(10); }
STEP(from_inside) { global = (char*)malloc(5000) + 4321; }
STEP(from_inside_a_large_object) { global = (char*)malloc(2 * MB) + MB + 1; }
STEP(of_no_size) { global = malloc(0); }
STEP(through_a_long_chain) { global = (void*)chain(opaque(200000)); }

STEP(through_a_large_object) {
  link_t* table = NEW(4 * MB);
  table[300000] = malloc(10);
  global = (void*)table;
}

STEP(through_a_wide_table) {
  link_t* table = NEW(100000 * sizeof(link_t));
  for (size_t i = 0; i < 100000; i++) table[i] = (void*)chain(2);
  global = (void*)table;
}

STEP(behind_a_closed_page) {
  link_t* block = (link_t*)must_have(valloc(MB));
  block[PAGE] = malloc(10);
  CHECK(mprotect((void*)block, PAGE, PROT_NONE) == 0);
  global = (void*)block;
}

STEP(from_a_mapping) { ((link_t*)map_pages(MB, PROT_READ | PROT_WRITE))[5000] = malloc(10); }

STEP(from_a_thread_key) {
  pthread_key_t key = 0;
  CHECK(pthread_key_create(&key, NULL) == 0 && pthread_setspecific(key, malloc(10)) == 0);
}

STEP(from_libc) {
  CHECK(fopen("/dev/null", "r") && setenv("NAME", "value", 1) == 0 &&
        dlopen("libm.so.6", RTLD_NOW));
  pthread_join(start_thread(churn_thread, NULL), NULL);
}

static void leave(void) {
  (void)fputs("case-done\n", stderr);
  exit(0);
}

static void from_the_stack(void) {
  link_t local[4] = {NULL, malloc(10)};
  opaque((uintptr_t)local);
  wipe_stack();
  leave();
}

static sem_t is_holding;

static void* hold_and_wait(void* keeps_working) {
  link_t local[4] = {NULL, malloc(10)};
  opaque((uintptr_t)local);
  from_thread_data();
  sem_post(&is_holding);
  for (;;) keeps_working != NULL ? alloc_churn(1, 100) : (void)pause();
  return NULL;
}

static void start_holders(void* keep_working) {
  CHECK(sem_init(&is_holding, 0, 0) == 0);
  for (int i = 0; i < 3; i++) start_thread(hold_and_wait, keep_working), sem_wait(&is_holding);
}

static void from_waiting_threads(void) { start_holders(NULL); }
static void from_working_threads(void) { start_holders(&is_holding), usleep(10000); }
static void lost_beside_threads(void) { start_holders(NULL), one_object(); }

static uintptr_t complemented;

static void free_complemented(void) { free((void*)~complemented); }

__attribute__((destructor)) static void free_in_a_destructor(void) {
  if (complemented != 0 && getenv("BY_ATEXIT") == NULL) free_complemented();
}

STEP(freed_by_a_destructor) { complemented = ~(uintptr_t)malloc(10); }

STEP(freed_by_atexit) {
  CHECK(setenv("BY_ATEXIT", "1", 1) == 0 && atexit(free_complemented) == 0);
  do_freed_by_a_destructor();
}

/* What an ignored object points to is not lost either. */
STEP(ignored) {
  link_t* object = NEW(200);
  object[3] = malloc(10);
  __lsan_ignore_object((char*)object + 50);
  __lsan_ignore_object(malloc(MB));
  LOSE(malloc(77));
}

STEP(ignored_and_then_freed) {
  for (int i = 0; i < 1000; i++) {
    void* object = malloc(77);
    __lsan_ignore_object(object);
    free(object);
  }
  LOSE(malloc(77));
}

/* Calls nest, and hold for one thread. */
STEP(disabled) {
  __lsan_disable();
  __lsan_disable();
  LOSE(malloc(10));
  __lsan_enable();
  LOSE(malloc(MB));
  lost_by_a_thread();
  __lsan_enable();
  LOSE(malloc(88));
}

STEP(two_functions) {
  lose_few();
  lose_a_tree();
}

static void ends_with_status_5(void) { one_object(), exit(5); }

static void prints_and_leaks(void) { printf("no newline"), one_object(); }

static void without_proc(void) {
  from_a_mapping();
  one_object();
  CHECK((getuid() == 0 || unshare(CLONE_NEWUSER) == 0) && chroot(".") == 0);
}

MAIN(CASE(one_object), CASE(three_sites), CASE(every_family), CASE(isolated_object), CASE(tree),
     CASE(long_chain), CASE(cycle), CASE(pointing_to_itself), CASE(held_by_a_freed_object),
     CASE(lost_by_a_thread), CASE(lost_on_an_ended_stack), CASE(lost_after_the_first_thread),
     CASE(lost_beside_reachable), CASE(lost_beside_threads), CASE(all_freed), CASE(from_a_global),
     CASE(from_thread_data), CASE(from_inside), CASE(from_inside_a_large_object), CASE(of_no_size),
     CASE(through_a_long_chain), CASE(through_a_large_object), CASE(through_a_wide_table),
     CASE(behind_a_closed_page), CASE(from_a_mapping), CASE(from_a_thread_key), CASE(from_libc),
     CASE(from_the_stack), CASE(from_waiting_threads), CASE(from_working_threads),
     CASE(freed_by_a_destructor), CASE(freed_by_atexit), CASE(ignored),
     CASE(ignored_and_then_freed), CASE(disabled), CASE(two_functions), CASE(ends_with_status_5),
     CASE(prints_and_leaks), CASE(without_proc))
