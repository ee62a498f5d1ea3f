/* fork and its relatives, descriptors, resource limits, sandboxes and signals. */
#define _GNU_SOURCE

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <ucontext.h>

#include "common.h"

static const size_t sizes[] = {16, 100, 1000, 5000, 40 * KB, 300 * KB, 2 * MB};
static int stop;

struct blocks {
  char* p[COUNT(sizes)];
};
#define EACH(i) for (size_t i = 0; i < COUNT(sizes); i++)
static struct blocks make_blocks(int v) {
  struct blocks b;
  EACH(i) b.p[i] = alloc_filled(sizes[i], v);
  return b;
}
static void fill_blocks(struct blocks* b, int v) { EACH(i) memset(b->p[i], v, sizes[i]); }
static void free_blocks(struct blocks* b) { EACH(i) free(b->p[i]); }
static void expect_blocks(struct blocks* b, int v, const char* what) {
  EACH(i) CHECKF(all_bytes(b->p[i], v, sizes[i]), "%s (block of %zu bytes)", what, sizes[i]);
}

/* Both sides write after a fork and neither sees the other. Needs no descriptor. */
static void check_fork(int depth) {
  static int* parent_wrote;
  if (!parent_wrote)
    parent_wrote = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(parent_wrote != MAP_FAILED);
  STORE(parent_wrote[depth], 0);
  struct blocks b = make_blocks(1);
  pid_t pid = must_fork();
  if (pid == 0) {
    while (!LOAD(parent_wrote[depth])) usleep(200);
    expect_blocks(&b, 1, "the child sees the parent's later writes");
    fill_blocks(&b, 3);
    if (depth) check_fork(depth - 1);
    free_blocks(&b);
    alloc_churn(2, 1000);
    _exit(0);
  }
  fill_blocks(&b, 2);
  struct blocks fresh = make_blocks(4);
  STORE(parent_wrote[depth], 1);
  reap(pid);
  expect_blocks(&b, 2, "the parent sees the child's writes");
  expect_blocks(&fresh, 4, "the child reused the parent's new memory");
  free_blocks(&b);
  free_blocks(&fresh);
}

static void fork_independent(void) {
  check_fork(3);
  void** held = alloc_bulk(48 * MB);
  for (int i = 0; i < 5; i++) check_fork(0);
  free_chain(held);
}

/* The child gets one moment in time, even of data that another thread keeps writing. */
static long *counter[4], global_counter;
static void* count_up(void* arg) {
  for (long n = 1; !LOAD(stop); n++)
    for (int i = 0; i < 4; i++) STORE(*counter[i], n);
  return arg;
}
static void fork_snapshot(void) {
  counter[0] = (long*)alloc_filled(32, 0);
  counter[1] = (long*)alloc_filled(MB, 0);
  counter[2] = (long*)alloc_filled(3000, 0);
  counter[3] = &global_counter;
  void** held = alloc_bulk(6 * MB);
  pthread_t t = start_thread(count_up, NULL);
  while (!LOAD(global_counter)) usleep(100);
  for (int i = 0; i < 20; i++) {
    pid_t pid = must_fork();
    if (pid == 0) {
      long a = LOAD(*counter[0]), b = LOAD(*counter[1]), c = LOAD(*counter[2]),
           d = LOAD(*counter[3]);
      CHECKF(a >= b && b >= c && c >= d && a - d <= 1, "torn copy: counters %ld %ld %ld %ld", a, b,
             c, d);
      _exit(0);
    }
    reap(pid);
  }
  STORE(stop, 1);
  pthread_join(t, NULL);
  free_chain(held);
}

static void* churn_until_stop(void* seed) {
  for (uint32_t s = (uintptr_t)seed; !LOAD(stop); s += 7) alloc_churn(s, 200);
  return NULL;
}

/* In the child, before any atfork handler, glibc resets FILE locks and clears the other
 * threads' key values. Both live on the heap, and the parent must not notice. */
static pthread_barrier_t barrier;
static void* hold_libc_state(void* file) {
  pthread_key_t key;
  for (int i = 0; i < 40; i++)
    CHECK(pthread_key_create(&key, NULL) == 0); /* past the 32 inline ones */
  CHECK(pthread_setspecific(key, file) == 0);
  flockfile(file);
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  CHECKF(pthread_getspecific(key) == file, "fork erased a thread's key value in the parent");
  funlockfile(file);
  return NULL;
}
static void fork_file_locks(void) {
  FILE* f = fopen("/dev/null", "w");
  CHECK(f && pthread_barrier_init(&barrier, NULL, 2) == 0);
  pthread_t t = start_thread(hold_libc_state, f);
  pthread_barrier_wait(&barrier);
  pid_t pid = must_fork();
  if (pid == 0) {
    CHECKF(ftrylockfile(f) == 0 && fputs("child", f) >= 0,
           "the child inherited a FILE that is still locked");
    _exit(0);
  }
  reap(pid);
  CHECKF(ftrylockfile(f) != 0, "fork released a FILE lock that a thread of the parent holds");
  pthread_barrier_wait(&barrier);
  pthread_join(t, NULL);
  CHECK(fclose(f) == 0);
}

/* Lock order. One thread allocates under a FILE lock (as getline does), a second waits for it
 * in fflush(NULL) with the list of streams locked, and fork needs that list. An allocator that
 * takes its locks in an atfork handler, ahead of the list, closes the circle. */
static void* allocate_under_file_lock(void* file) {
  flockfile(file);
  pthread_barrier_wait(&barrier);
  usleep(80000);
  struct blocks b = make_blocks(1);
  expect_blocks(&b, 1, "block changed");
  free_blocks(&b);
  funlockfile(file);
  return NULL;
}
static void* flush_all(void* arg) {
  CHECK(fflush(NULL) == 0);
  return arg;
}
static void fork_stdio_lock_order(void) {
  FILE* f = fopen("/dev/null", "w");
  CHECK(f && fputc('x', f) == 'x' && pthread_barrier_init(&barrier, NULL, 2) == 0);
  pthread_t holder = start_thread(allocate_under_file_lock, f);
  pthread_barrier_wait(&barrier);
  pthread_t flusher = start_thread(flush_all, NULL);
  usleep(30000);
  alarm(PATIENCE_S);
  check_fork(0);
  pthread_join(holder, NULL);
  pthread_join(flusher, NULL);
}

/* Coroutines and threads whose stack came from malloc can fork too. */
static int forks_done;
static void fork_here(void) {
  check_fork(0);
  forks_done++;
}
static void* fork_in_thread(void* arg) {
  fork_here();
  return arg;
}
static void fork_heap_stack(void) {
  static ucontext_t back, coroutine;
  CHECK(getcontext(&coroutine) == 0);
  coroutine.uc_stack.ss_sp = alloc_filled(coroutine.uc_stack.ss_size = 64 * KB, 0);
  coroutine.uc_link = &back;
  makecontext(&coroutine, fork_here, 0);
  CHECK(swapcontext(&back, &coroutine) == 0);
  free(coroutine.uc_stack.ss_sp);
  pthread_attr_t attr;
  pthread_t t;
  void* stack = aligned_alloc(PAGE, 256 * KB);
  CHECK(stack && pthread_attr_init(&attr) == 0 &&
        pthread_attr_setstack(&attr, stack, 256 * KB) == 0);
  CHECK(pthread_create(&t, &attr, fork_in_thread, NULL) == 0 && pthread_join(t, NULL) == 0);
  free(stack);
  CHECK(forks_done == 2);
}

/* _Fork, clone and the bare system call run no atfork handlers. Sandbox launchers use them. */
static int scribble(void* b) {
  expect_blocks(b, 1, "the child lacks the heap");
  fill_blocks(b, 2);
  _exit(0);
}
static void fork_no_handlers(void) {
  static char stack[256 * KB] __attribute__((aligned(16)));
  static const char* const leak[] = {"a child of _Fork wrote to the parent",
                                     "a child of clone wrote to the parent",
                                     "a child of syscall(SYS_clone) wrote to the parent"};
  struct blocks b = make_blocks(1);
  pid_t (*bare_fork)(void) = dlsym(RTLD_DEFAULT, "_Fork");
  for (int how = libc_has("_Fork") ? 0 : 1; how < 3; how++) {
    pid_t pid = how == 0   ? bare_fork()
                : how == 1 ? clone(scribble, stack + sizeof stack, SIGCHLD, &b)
                           : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    CHECK(pid >= 0);
    if (pid == 0) scribble(&b);
    reap(pid);
    expect_blocks(&b, 1, leak[how]);
  }
}

static void vfork_and_spawn(void) {
  struct blocks b = make_blocks(1);
  pthread_t t = start_thread(churn_until_stop, NULL);
  for (int i = 0; i < 4; i++) {
    char *argv[] = {strdup("sh"), strdup("-c"), strdup("exit 7"), NULL}, *line = NULL;
    size_t cap = 0;
    pid_t pid = vfork();
    if (pid == 0) {
      execv("/bin/sh", argv);
      _exit(1);
    }
    CHECK(pid > 0 && wait_status(pid) == 7 << 8);
    CHECK(posix_spawn(&pid, "/bin/sh", NULL, NULL, argv, environ) == 0 &&
          wait_status(pid) == 7 << 8);
    CHECK(system("exit 7") == 7 << 8);
    FILE* f = popen("echo $(echo nested)", "r");
    CHECK(f && getline(&line, &cap, f) == 7 && !strcmp(line, "nested\n") && pclose(f) == 0);
    free(line);
    free(argv[0]);
    free(argv[1]);
    free(argv[2]);
  }
  STORE(stop, 1);
  pthread_join(t, NULL);
  expect_blocks(&b, 1, "spawning changed the heap");
}

static void close_all_but_streams(void) {
  for (int fd = 3; fd < 1024; fd++) close(fd);
}

/* Closes every descriptor above 2, reuses the numbers for a file of its own, then detaches. */
static void daemon_closes_fds(void) {
  int* verdict = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  struct blocks b = make_blocks(5);
  close_all_but_streams();
  void** held = alloc_bulk(12 * MB);
  check_fork(0);
  close_all_but_streams();
  int own = memfd_create("journal", 0);
  char page[4096];
  CHECK(own == 3 && write(own, memset(page, 'j', sizeof page), sizeof page) == sizeof page);
  struct stat journal, now;
  CHECK(fstat(own, &journal) == 0);
  int end = 4;
  while (end < 1024 && dup2(own, end) == end) end++;
  for (int fd = 900; fd < 920; fd++) close(fd); /* leave a few to spare */
  free_chain(held);
  pid_t pid = must_fork();
  if (pid == 0) {
    CHECK(daemon(0, 1) == 0); /* forks inside libc, past any wrapper of fork */
    alarm(PATIENCE_S);
    expect_blocks(&b, 5, "the daemon lost its heap");
    fill_blocks(&b, 6);
    free_chain(alloc_bulk(24 * MB));
    check_fork(0);
    for (int fd = 3; fd < 1024; fd++)
      CHECKF((fd >= 900 && fd < 920) || fd >= end ||
                 (fstat(fd, &now) == 0 && now.st_ino == journal.st_ino),
             "the program's descriptor %d was closed or replaced", fd);
    STORE(*verdict, 1);
    _exit(0);
  }
  reap(pid);
  for (int i = 0; i < PATIENCE_S * 1000 && !LOAD(*verdict); i++) usleep(1000);
  CHECKF(LOAD(*verdict), "the daemon did not finish");
  expect_blocks(&b, 5, "the daemon wrote to its parent");
  CHECKF(lseek(own, 0, SEEK_END) == sizeof page &&
             pread(own, page, sizeof page, 0) == sizeof page && all_bytes(page, 'j', sizeof page),
         "the program's own file was changed");
}

/* Started with stdin and stdout closed, a program gets 0 and 1 from open. It has one thread
 * (unshare and setns insist on that) and passes no stray descriptor through exec. */
static void clean_start(void) {
  if (!restarted()) {
    close_all_but_streams();
    close(0);
    close(1);
    restart();
  }
  free_chain(alloc_bulk(6 * MB));
  CHECKF(open("/dev/null", O_RDWR) == 0 && dup(0) == 1, "descriptor 0 or 1 was taken");
  CHECK(proc_value("/proc/self/status", "\nThreads:") == 1);
  check_fork(0);
  for (int fd = 3; fd < 1024; fd++)
    CHECKF(fcntl(fd, F_GETFD) != 0, "descriptor %d would leak through exec", fd);
}

static void workload(size_t bytes) {
  void** held = alloc_bulk(bytes);
  pthread_t t[4];
  for (size_t i = 0; i < COUNT(t); i++) t[i] = start_thread(churn_thread, (void*)i);
  for (size_t i = 0; i < COUNT(t); i++) pthread_join(t[i], NULL);
  check_fork(0);
  free_chain(held);
}

static void rlimit_fsize(void) {
  if (!restarted()) {
    alloc_churn(1, 100);
    set_limit(RLIMIT_FSIZE, 0);
  }
  workload(24 * MB);
  if (!restarted()) restart();
}

/* Under a limit, ordinary work succeeds and one block can have 40% of the allowance. */
static void live_within(int resource, size_t limit) {
  if (!restarted()) {
    set_limit(resource, limit);
    restart();
  }
  size_t n = limit / 5 * 2;
  char* p = malloc(n);
  CHECKF(p, "no block of %zu MiB under a limit of %zu MiB", n / MB, limit / MB);
  p[0] = p[n - 1] = 1;
  free(p);
  workload(96 * MB);
}
static void rlimit_as_1g(void) { live_within(RLIMIT_AS, GB); }

/* A program that limits itself after it has started. */
static void rlimit_as_lowered(void) {
  alloc_churn(1, 100);
  set_limit(RLIMIT_AS, 4 * GB);
  workload(24 * MB);
}

/* Runs out of address space without touching it, gets NULL and ENOMEM, frees and goes on. */
static void oom_recovers(void) {
  static void* held[40000];
  static const size_t steps[] = {64 * MB, MB, 40 * KB, 2000};
  struct blocks b = make_blocks(1);
  set_limit(RLIMIT_AS, proc_value("/proc/self/status", "\nVmSize:") * KB + 512 * MB);
  int wrong_errno = 0;
  for (int round = 0; round < 3; round++) {
    size_t n = 0;
    for (size_t s = 0; s < COUNT(steps); s++) {
      /* Smaller sizes may come from space reserved in advance: they need not run out. */
      size_t most = n + (s == 0 ? 30000 : 1000);
      for (errno = 0; n < most && (held[n] = malloc(steps[s])); errno = 0) n++;
      if (n < most && errno != ENOMEM) wrong_errno = 1;
      if (s == 0)
        CHECKF(n >= 3 && n < most, "round %d got %zu blocks of 64 MiB with 512 MiB to spare", round,
               n);
    }
    CHECK(realloc(b.p[0], 1024 * GB) == NULL);
    expect_blocks(&b, 1, "block changed");
    while (n) free(held[--n]);
    alloc_churn(round, 1000);
  }
  CHECKF(!wrong_errno, "malloc returned NULL without ENOMEM");
}

/* A worker that confines itself to the memory calls that sandboxes commonly leave open. */
static void on_sigsys(int sig, siginfo_t* info, void* context) {
  (void)sig;
  (void)context;
  CHECKF(0, "system call %d is outside the sandbox", info->si_syscall);
}
static void seccomp_sandbox(void) {
#define WHEN(value, verdict) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), BPF_STMT(BPF_RET | BPF_K, verdict)
#define ALLOW(name) WHEN(SYS_##name, SECCOMP_RET_ALLOW)
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      ALLOW(brk),
      ALLOW(mmap),
      ALLOW(munmap),
      ALLOW(mremap),
      ALLOW(mprotect),
      ALLOW(futex),
      ALLOW(getrandom),
      ALLOW(clock_gettime),
      ALLOW(gettimeofday),
      ALLOW(getpid),
      ALLOW(gettid),
      ALLOW(rt_sigprocmask),
      ALLOW(rt_sigreturn),
      ALLOW(write),
      ALLOW(close),
      ALLOW(exit),
      ALLOW(exit_group),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
      WHEN(MADV_DONTNEED, SECCOMP_RET_ALLOW),
      WHEN(MADV_FREE, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL), /* any other advice is refused */
  };
  struct sock_fprog filter = {COUNT(code), code};
  struct sigaction sa = {.sa_sigaction = on_sigsys, .sa_flags = SA_SIGINFO};
  alloc_churn(1, 100);
  CHECK(sigaction(SIGSYS, &sa, NULL) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  free_chain(alloc_bulk(48 * MB));
  alloc_churn(2, 20000);
  EACH(i) {
    char* p = calloc(1, sizes[i]);
    CHECK(p && all_bytes(p, 0, sizes[i]));
    free(p);
  }
}

/* Faults on the program's own mapping belong to the program, as in a collector or a JIT. */
static char* guarded;
static volatile sig_atomic_t faults;
static void on_fault(int sig, siginfo_t* info, void* context) {
  CHECK(sig == SIGSEGV && context && info->si_addr == guarded + 5);
  faults++;
  mprotect(guarded, PAGE, PROT_READ | PROT_WRITE);
}
static void own_segv_handler(void) {
  alloc_churn(1, 100);
  CHECK((guarded = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED);
  stack_t alt = {.ss_sp = alloc_filled(64 * KB, 0), .ss_size = 64 * KB};
  struct sigaction sa = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, old, now;
  CHECK(sigaltstack(&alt, NULL) == 0 && sigaction(SIGSEGV, &sa, &old) == 0);
  for (int i = 0; i < 200; i++) {
    CHECK(mprotect(guarded, PAGE, PROT_NONE) == 0);
    ((volatile char*)guarded)[5] = (char)i;
    alloc_churn(i, 20);
    CHECK(faults == i + 1 && guarded[5] == (char)i);
  }
  CHECK(sigaction(SIGSEGV, &old, &now) == 0 && now.sa_sigaction == on_fault);
  for (int sent = 0; sent < 2;
       sent++) { /* with no handler, the usual death: by fault and by raise */
    pid_t pid = must_fork();
    if (pid == 0) {
      set_limit(RLIMIT_CORE, 0);
      dup2(open("/dev/null", O_WRONLY), 2);
      mprotect(guarded, PAGE, PROT_NONE);
      if (sent)
        raise(SIGSEGV);
      else
        *(volatile char*)guarded = 1;
      _exit(0);
    }
    int status = wait_status(pid);
    CHECKF(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV,
           "unhandled SIGSEGV gave wait status %#x", status);
  }
  /* Some runtimes install their stack overflow handler only if they find the default. */
  CHECKF(old.sa_handler == SIG_DFL, "SIGSEGV did not appear to have its default action");
}

/* memcpy and strcpy are async-signal-safe, also when the signal interrupts malloc. */
static struct blocks signal_from, signal_to;
static volatile sig_atomic_t ticks;
static void on_tick(int sig) {
  (void)sig;
  EACH(i) {
    memcpy(signal_to.p[i], signal_from.p[i], 16);
    strcpy(signal_to.p[i] + 8, "handler");
  }
  ticks++;
}
static void memcpy_in_signal(void) {
  signal_from = make_blocks('f');
  signal_to = make_blocks(0);
  struct sigaction sa = {.sa_handler = on_tick, .sa_flags = SA_RESTART};
  struct itimerval often = {{0, 200}, {0, 200}}, never = {{0, 0}, {0, 0}};
  set_limit(RLIMIT_CPU, 10); /* the timer replaces the alarm */
  CHECK(sigaction(SIGALRM, &sa, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
  for (uint32_t seed = 1; ticks < 600;) {
    void* p = malloc(rnd_size(&seed));
    CHECK(p);
    free(p);
  }
  setitimer(ITIMER_REAL, &never, NULL);
  EACH(i) CHECK(!strcmp(signal_to.p[i], "ffffffffhandler"));
}

MAIN(CASE(fork_independent), CASE(fork_snapshot), CASE(fork_file_locks),
     CASE(fork_stdio_lock_order), CASE(fork_heap_stack), CASE(fork_no_handlers),
     CASE(vfork_and_spawn), CASE(daemon_closes_fds), CASE(clean_start), CASE(rlimit_fsize),
     CASE(rlimit_as_1g), CASE(rlimit_as_lowered), CASE(oom_recovers), CASE(seccomp_sandbox),
     CASE(own_segv_handler), CASE(memcpy_in_signal))
