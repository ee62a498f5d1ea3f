/* Correct programs that a scan of all memory could break, stall or bloat. */
#include "sweep/victims.h"

#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <ucontext.h>

static word global[kVictims];
static int over;

/* The variable ONLY_WORK is for runs on glibc, which protects nothing. */
static void work_keeping(word* keep) {
  if (getenv("ONLY_WORK") == NULL) return try_keeping(keep, (struct trial){900});
  alloc_churn(1, 5000);
}

static void work(void) { work_keeping(global); }

static void work_beside(void* (*other)(void*), void (*own)(void)) {
  const pthread_t thread = start_thread(other, NULL);
  own();
  STORE(over, 1);
  CHECK(pthread_join(thread, NULL) == 0);
}

static void work_long(void) {
  for (int i = 0; i < 6; i++) work();
}

static void* map_and_unmap(void* unused) {
  for (size_t round = 0; !LOAD(over); round++) {
    const size_t size = (1 + (round % 64)) * PAGE;
    char* pages = touched(map_pages(size, PROT_READ | PROT_WRITE), size);
    if (round % 2 == 0) CHECK(mprotect(pages, size, PROT_NONE) == 0);
    CHECK(munmap(pages, size) == 0);
  }
  return unused;
}

static void* load_and_unload(void* unused) {
  while (!LOAD(over)) CHECK(dlclose(must_have(dlopen("libm.so.6", RTLD_NOW))) == 0);
  return unused;
}

static void* resize_large_objects(void* unused) {
  for (uint32_t seed = 1; !LOAD(over);) {
    char* block = touched(malloc(300 * KB), 300 * KB);
    block = must_have(realloc(block, size_between(&seed, 260 * KB, 9 * MB)));
    CHECK(block[0] == 1);
    free(block);
  }
  return unused;
}

static void* close_and_open_pages(void* unused) {
  char* block = touched(valloc(MB), MB);
  while (!LOAD(over))
    CHECK(mprotect(block, MB, PROT_NONE) == 0 && mprotect(block, MB, PROT_READ | PROT_WRITE) == 0);
  return unused;
}

static void* free_some(void* unused) {
  for (int i = 0; i < 200; i++) free(malloc(5000));
  return unused;
}

static void* start_and_end_threads(void* unused) {
  while (!LOAD(over)) CHECK(pthread_join(start_thread(free_some, NULL), NULL) == 0);
  return unused;
}

static void* free_all_the_time(void* unused) {
  while (!LOAD(over)) free_some(NULL);
  return unused;
}

static void fork_workers(void) {
  for (int i = 0; i < 8; i++) in_child(work);
}

static void mappings_come_and_go(void) { work_beside(map_and_unmap, work_long); }
static void modules_come_and_go(void) { work_beside(load_and_unload, work_long); }
static void large_objects_come_and_go(void) { work_beside(resize_large_objects, work_long); }
static void pages_close_during_a_scan(void) { work_beside(close_and_open_pages, work_long); }
static void threads_come_and_go(void) { work_beside(start_and_end_threads, work_long); }

static void fork_during_a_sweep(void) {
  alloc_bulk(12 * MB);
  work_beside(free_all_the_time, fork_workers);
  work();
}

/* Pointers behind the hole must still count. */
static void work_behind_holes(void (*make_hole)(char* page)) {
  for (size_t size = 40 * KB; size < 2 * MB; size *= 20) {
    const struct range pages = whole_pages_of(alloc_filled(size, 1), size);
    make_hole(pages.start + PAGE);
    work_keeping((word*)(pages.start + (2 * PAGE)));
  }
}

static void close_by_libc(char* page) { CHECK(mprotect(page, PAGE, PROT_NONE) == 0); }
static void close_by_syscall(char* page) { CHECK(syscall(SYS_mprotect, page, PAGE, 0) == 0); }

static void close_by_marker(char* page) {
  enum { kGuardInstall = 102 };
  CHECK(madvise(page, PAGE, kGuardInstall) == 0 || errno == EINVAL);
}

/* Reading it raises SIGBUS. */
static void map_an_empty_file(char* page) {
  const int file = memfd_create("empty", 0);
  CHECK(mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file, 0) == page);
}

/* Reading it waits for ever. */
static void leave_to_userfaultfd(char* page) {
  const int faults = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
  struct uffdio_register request = {{(uintptr_t)page, PAGE}, UFFDIO_REGISTER_MODE_MISSING, 0};
  CHECK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
  CHECK(madvise(page, PAGE, MADV_DONTNEED) == 0 && ioctl(faults, UFFDIO_REGISTER, &request) == 0);
  alarm(PATIENCE_S);
}

static void closed_page_in_an_object(void) { work_behind_holes(close_by_libc); }
static void page_closed_by_syscall(void) { work_behind_holes(close_by_syscall); }
static void guard_marker_in_an_object(void) { work_behind_holes(close_by_marker); }
static void empty_file_in_an_object(void) { work_behind_holes(map_an_empty_file); }
static void missing_page_in_an_object(void) { work_behind_holes(leave_to_userfaultfd); }

static void holes_in_a_mapping(void) {
  char* pages = touched(map_pages(8 * PAGE, PROT_READ | PROT_WRITE), 8 * PAGE);
  close_by_marker(pages + PAGE);
  map_an_empty_file(pages + (3 * PAGE));
  leave_to_userfaultfd(pages + (5 * PAGE));
  work_keeping((word*)(pages + (2 * PAGE)));
  work_keeping((word*)(pages + (6 * PAGE)));
}

static ucontext_t scheduler, coroutine;
static word* on_coroutine_stack;

/* First the sweep runs on this small stack, and then it has to find it while it is suspended. */
static void run_coroutine(void) {
  word local[kVictims];
  work_keeping(local);
  on_coroutine_stack = local;
  swapcontext(&coroutine, &scheduler);
}

static void work_with_a_coroutine(char* stack, size_t size) {
  CHECK(mprotect(stack, PAGE, PROT_NONE) == 0 && getcontext(&coroutine) == 0);
  coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
  makecontext(&coroutine, run_coroutine, 0);
  CHECK(swapcontext(&scheduler, &coroutine) == 0);
  work_keeping(on_coroutine_stack);
}

static void coroutine_stack_from_malloc(void) { work_with_a_coroutine(valloc(24 * KB), 24 * KB); }

static void coroutine_stack_from_mmap(void) {
  work_with_a_coroutine(map_pages(24 * KB, PROT_READ | PROT_WRITE), 24 * KB);
}

static void sparse_mapping_of_1_tib(void) {
  char* pages = map_pages(1024 * GB, PROT_READ | PROT_WRITE);
  const long tables = proc_value("/proc/self/status", "VmPTE:");
  work_keeping((word*)(pages + (700 * GB)));
  CHECK(proc_value("/proc/self/status", "VmPTE:") < tables + 4096);
}

static void sparse_object_stays_sparse(void) {
  char* block = must_have(calloc(2 * GB, 1));
  const long faults = page_faults();
  work_keeping((word*)(block + GB));
  CHECKF(page_faults() - faults < 50000, "%ld page faults", page_faults() - faults);
}

static void child_keeps_sharing_its_pages(void) {
  touched(map_pages(24 * MB, PROT_READ | PROT_WRITE), 24 * MB);
  const pid_t child = must_fork();
  work();
  if (child != 0) return reap(child);
  CHECK(proc_value("/proc/self/smaps_rollup", "Shared_Dirty:") >= 24 * 1024);
  _exit(0);
}

static void note_signal(int signal) { CHECKF(0, "signal %d arrived", signal); }

/* A poll returns early after any handler, and a pending signal shows even if it is blocked. */
static void* wait_undisturbed(void* unused) {
  sigset_t all, pending;
  sigfillset(&all);
  CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
  while (!LOAD(over)) CHECK(poll(NULL, 0, 5) == 0);
  CHECK(sigpending(&pending) == 0 && sigisemptyset(&pending));
  return unused;
}

static void no_signal_is_sent(void) {
  for (int number = 1; number <= SIGRTMAX; number++) (void)signal(number, note_signal);
  work_beside(wait_undisturbed, work_long);
}

static void no_descriptor_is_held_and_errno_stays(void) {
  alloc_bulk(18 * MB);
  const int lowest = dup(0);
  close(lowest);
  for (int i = 0; i < 5000; i++) {
    errno = EDOM;
    free(malloc(8000));
    CHECK(errno == EDOM && dup(0) == lowest && close(lowest) == 0);
  }
}

static void* work_while_cancelled(void* finished) {
  pthread_cancel(pthread_self());
  work();
  *(bool*)finished = true;
  return NULL;
}

static void malloc_is_no_cancellation_point(void) {
  bool finished = false;
  CHECK(pthread_join(start_thread(work_while_cancelled, &finished), NULL) == 0 && finished);
}

/* The cases whose names start with `fewer` take the means to list and read all mappings away. */
static void* work_on_own_stack(void* unused) {
  static __thread word thread_data[kVictims];
  word local[kVictims];
  work_keeping(local);
  work_keeping(thread_data);
  return unused;
}

static void* work_on_given_place(void* place) { return work_keeping(place), NULL; }

static void work_with_the_roots_that_remain(void) {
  work();
  work_on_own_stack(NULL);
  work_keeping((word*)alloc_filled(200, 0));
  work_keeping((word*)alloc_filled(MB, 0));
}

static void enter_an_empty_root(void) {
  CHECK(getuid() == 0 || unshare(CLONE_NEWUSER) == 0);
  CHECK(chroot(".") == 0 && access("/proc", F_OK) != 0);
}

static void fewer_roots_without_proc(void) {
  word local[kVictims];
  enter_an_empty_root();
  work_with_the_roots_that_remain();
  CHECK(pthread_join(start_thread(work_on_own_stack, NULL), NULL) == 0);
  CHECK(pthread_join(start_thread(work_on_given_place, (void*)local), NULL) == 0);
}

/* Says that it is ready, and stays until its input ends. */
static void fewer_roots_for_a_while(void) {
  char byte = '\n';
  enter_an_empty_root();
  work();
  CHECK(write(STDOUT_FILENO, &byte, 1) == 1 && read(STDIN_FILENO, &byte, 1) == 0);
}

static void fewer_roots_and_closed_pages(void) {
  enter_an_empty_root();
  work_behind_holes(close_by_libc);
}

#define ALLOW(name) FILTER_WHEN(SYS_##name, SECCOMP_RET_ALLOW)

static void work_in_a_sandbox(enum installer way) {
  struct sock_filter code[] = {
      FILTER_READ(nr),      ALLOW(brk),      ALLOW(mmap),       ALLOW(munmap),
      ALLOW(mremap),        ALLOW(mprotect), ALLOW(madvise),    ALLOW(futex),
      ALLOW(clock_gettime), ALLOW(write),    ALLOW(exit_group), FILTER_RETURN(SECCOMP_RET_TRAP),
  };
  work();
  install_filter(way, code, COUNT(code));
  work_with_the_roots_that_remain();
}

static void fewer_roots_after_prctl(void) { work_in_a_sandbox(BY_PRCTL); }
static void fewer_roots_after_seccomp(void) { work_in_a_sandbox(BY_SYSCALL_SECCOMP); }

/* In these two the sweep may either find another way to read the mappings, or say that it cannot.
 */
static void work_with_a_mapping_unless_warned(void) {
  work_with_the_roots_that_remain();
  if (getenv("WARNED") == NULL) work_keeping((word*)map_pages(PAGE, PROT_READ | PROT_WRITE));
}

static void privileges_are_dropped(void) {
  work();
  become_nobody();
  CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
  work_with_a_mapping_unless_warned();
}

static void descriptors_run_out(void) {
  set_limit(RLIMIT_NOFILE, 3);
  work_with_a_mapping_unless_warned();
}

/* A pointer to every freed object is kept, and together they are far beyond the limit. */
static void outgrow_a_limit(size_t size) {
  static void* volatile stale[400 * MB / (20 * KB)];
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){100 * MB, 100 * MB}) == 0);
  bool reused = false;
  for (size_t i = 0; i < 400 * MB / size; i++) {
    free(stale[i] = touched(malloc(size), 1));
    for (size_t old = 0; old < i && old < 400; old++)
      reused |= overlap((uintptr_t)stale[i], size, (uintptr_t)stale[old], size);
  }
  if (reused) puts("reused");
}

static void limit_with_slots(void) { outgrow_a_limit(20 * KB); }
static void limit_with_large_objects(void) { outgrow_a_limit(MB); }

static void check_peak(size_t most) {
  const size_t peak = KB * proc_value("/proc/self/status", "VmHWM:");
  CHECKF(peak <= most, "a peak of %zu MiB", peak / MB);
}

static void* replace_objects(void* bytes) {
  void* live[256] = {0};
  uint32_t seed = (uintptr_t)&live;
  for (size_t passed = 0, size = 0; passed < (size_t)bytes; passed += size) {
    const size_t chosen = rnd(&seed) % COUNT(live);
    size = size_between(&seed, 16, 4000);
    free(live[chosen]);
    live[chosen] = touched(malloc(size), size);
  }
  return NULL;
}

static void bounded_in_one_thread(void) {
  alloc_bulk(15 * MB);
  replace_objects((void*)(300 * MB));
  check_peak(48 * MB);
}

static void bounded_in_many_threads(void) {
  pthread_t threads[16];
  alloc_bulk(15 * MB);
  for (size_t i = 0; i < COUNT(threads); i++)
    threads[i] = start_thread(replace_objects, (void*)(250 * MB));
  for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
  check_peak(116 * MB);
}

static void bounded_with_large_objects(void) {
  for (int i = 0; i < 600; i++) free(touched(malloc(400 * KB), 400 * KB));
  check_peak(32 * MB);
}

/* 128 MiB are freed, and the last 8 MiB of that are always still pointed at. */
static void bounded_with_stale_pointers(void) {
  static void* volatile stale[8 * KB];
  for (size_t i = 0; i < 128 * KB; i++) free(stale[i % COUNT(stale)] = touched(malloc(1000), 1));
  check_peak(40 * MB);
}

static void bounded_with_stale_pointers_to_buffers(void) {
  static void* volatile stale[1000];
  for (size_t i = 0; i < COUNT(stale); i++)
    free(stale[i] = memset(must_have(malloc(100000)), 1, opaque(100000)));
  check_peak(60 * MB);
}

/* Blocks that were never touched must not be read either, however slowly they are freed. */
static void bounded_with_untouched_blocks(void) {
  static void* volatile stale[4000];
  struct rusage before, after;
  for (size_t i = 0; i < COUNT(stale); i++) stale[i] = must_have(malloc(300 * KB));
  getrusage(RUSAGE_SELF, &before);
  for (size_t i = 0; i < COUNT(stale); i++) free(stale[i]);
  getrusage(RUSAGE_SELF, &after);
  CHECK(after.ru_minflt - before.ru_minflt < (long)(4 * COUNT(stale)));
}

/* Each freed object pointed to the one before it, and only the last is pointed at. */
static void bounded_with_freed_chains(void) {
  for (size_t i = 0; i < 128 * KB; i++) {
    word* link = (word*)must_have(malloc(1000));
    link[0] = link[100] = global[0];
    global[0] = (uintptr_t)link;
    free((void*)link);
  }
  check_peak(24 * MB);
}

MAIN(CASE(mappings_come_and_go), CASE(bounded_with_untouched_blocks),
     CASE(bounded_with_stale_pointers_to_buffers), CASE(modules_come_and_go),
     CASE(large_objects_come_and_go), CASE(pages_close_during_a_scan), CASE(threads_come_and_go),
     CASE(fork_during_a_sweep), CASE(closed_page_in_an_object), CASE(page_closed_by_syscall),
     CASE(guard_marker_in_an_object), CASE(empty_file_in_an_object),
     CASE(missing_page_in_an_object), CASE(holes_in_a_mapping), CASE(coroutine_stack_from_malloc),
     CASE(coroutine_stack_from_mmap), CASE(sparse_mapping_of_1_tib),
     CASE(sparse_object_stays_sparse), CASE(child_keeps_sharing_its_pages), CASE(no_signal_is_sent),
     CASE(no_descriptor_is_held_and_errno_stays), CASE(malloc_is_no_cancellation_point),
     CASE(fewer_roots_without_proc), CASE(fewer_roots_for_a_while),
     CASE(fewer_roots_and_closed_pages), CASE(fewer_roots_after_prctl),
     CASE(fewer_roots_after_seccomp), CASE(privileges_are_dropped), CASE(descriptors_run_out),
     CASE(limit_with_slots), CASE(limit_with_large_objects), CASE(bounded_in_one_thread),
     CASE(bounded_in_many_threads), CASE(bounded_with_large_objects),
     CASE(bounded_with_stale_pointers), CASE(bounded_with_freed_chains))
