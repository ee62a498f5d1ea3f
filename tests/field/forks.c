/* fork beside signal handlers, and beside the libc calls that share a lock with it. */
#define _GNU_SOURCE
#include <pty.h>
#include <sys/time.h>

#include "compat/common.h"

static pid_t (*make_child)(void);
static int forks, stop;

static void* idle(void* unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  for (;;) pause();
  return unused;
}

static void start_timer(void (*handler)(int)) {
  if (handler) signal(SIGPROF, handler);
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 100}}, NULL);
}

static void fork_and_wait(int unused) {
  (void)unused;
  pid_t child = make_child();
  if (child == 0) _exit(0);
  reap(child);
  STORE(forks, forks + 1);
  start_timer(NULL);
}

/* Large blocks keep the heap under its locks for most of the time. */
static void allocate_under_forks(pid_t (*how)(void)) {
  make_child = how;
  start_timer(fork_and_wait);
  while (LOAD(forks) < 25) {
    char* blocks[40];
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = malloc(i % 2 ? 5 * KB : 600 * KB);
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
  }
  signal(SIGPROF, SIG_IGN);
}

static void fork_interrupts_malloc(void) { allocate_under_forks(fork); }

static void bare_fork_interrupts_malloc(void) {
  pid_t (*bare_fork)(void) = dlsym(RTLD_DEFAULT, "_Fork");
  if (!libc_has("_Fork")) return;
  start_thread(idle, NULL);
  allocate_under_forks(bare_fork);
}

static volatile int to_replace;

/* The new worker runs inside the handler, as in many servers. */
static void replace_worker(int unused) {
  (void)unused;
  while (waitpid(-1, NULL, WNOHANG) > 0) {
    if (to_replace-- <= 0 || must_fork() != 0) continue;
    free(alloc_filled(MB, 1));
    _exit(0);
  }
}

static void fork_interrupts_fork(void) {
  signal(SIGCHLD, replace_worker);
  for (int i = 0; i < 100; i++) {
    to_replace = 1;
    if (fork() == 0) _exit(0);
  }
  signal(SIGCHLD, SIG_DFL);
  for (int status; wait(&status) > 0;) CHECK(status == 0);
}

static void allocate(int unused) {
  (void)unused;
  free(alloc_filled(MB, 1));
}

static void malloc_interrupts_fork(void) {
  signal(SIGCHLD, allocate);
  for (int i = 0; i < 100; i++)
    if (fork() == 0) _exit(0);
}

static void* keep_forking(void* unused) {
  while (!LOAD(stop)) {
    pid_t child = must_fork();
    if (child == 0) _exit(0);
    reap(child);
  }
  return unused;
}

static void beside_forks(void (*work)(void)) {
  pthread_t forker = start_thread(keep_forking, NULL);
  work();
  STORE(stop, 1);
  pthread_join(forker, NULL);
}

static void* run_command(void* unused) {
  CHECK(pclose(popen(":", "r")) == 0);
  return unused;
}

/* popen allocates for each stream that is open, and a new thread has no cache. */
static void run_commands(void) {
  unsetenv("LD_PRELOAD");
  for (int i = 0; i < 10; i++) CHECK(popen(":", "r"));
  for (int round = 0; round < 30; round++) {
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = start_thread(run_command, NULL);
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
  }
}

static void popen_beside_fork(void) { beside_forks(run_commands); }

static void nothing(void) {}

static void register_handlers(void) {
  for (int i = 0; i < 1500; i++) {
    CHECK(pthread_atfork(nothing, nothing, nothing) == 0);
    usleep(50);
  }
}

static void atfork_beside_fork(void) { beside_forks(register_handlers); }

static void wait_for_a_command(void) { pthread_join(start_thread(run_command, NULL), NULL); }

static void handler_waits_for_popen(void) {
  pthread_join(start_thread(churn_thread, NULL), NULL);
  pthread_atfork(wait_for_a_command, NULL, NULL);
  pid_t child = must_fork();
  if (child == 0) _exit(0);
  reap(child);
}

static void* register_one(void* unused) {
  CHECK(pthread_atfork(NULL, NULL, NULL) == 0);
  return unused;
}

static void wait_for_a_registration(void) {
  register_one(NULL);
  pthread_join(start_thread(register_one, NULL), NULL);
}

/* glibc allows this from 2.36 on, which is also when arc4random came. */
static void handler_waits_for_atfork(void) {
  if (!libc_has("arc4random")) return;
  pthread_join(start_thread(churn_thread, NULL), NULL);
  pthread_atfork(wait_for_a_registration, NULL, NULL);
  pid_t child = must_fork();
  if (child == 0) _exit(0);
  reap(child);
}

static void* fork_once(void* unused) {
  pid_t child = must_fork();
  if (child == 0) _exit(0);
  reap(child);
  return unused;
}

/* The plugin's constructor calls this, under the loader's lock. */
void while_loading(void) { pthread_join(start_thread(fork_once, NULL), NULL); }

static void fork_beside_dlopen(void) { CHECK(dlopen(getenv("PLUGIN"), RTLD_NOW)); }

/* Before glibc 2.34 it is in libutil, which this program does not link. */
static void forkpty_of_a_late_library(void) {
  CHECK(dlopen("libutil.so.1", RTLD_NOW | RTLD_GLOBAL));
  __typeof__(&forkpty) fork_on_terminal = dlsym(RTLD_DEFAULT, "forkpty");
  int master;
  char* text = alloc_filled(100, 'x');
  pid_t child = fork_on_terminal(&master, NULL, NULL, NULL);
  if (child == 0) _exit(!isatty(0) || !all_bytes(text, 'x', 100));
  CHECKF(child > 0, "forkpty failed, errno %d", errno);
  reap(child);
}

static void mask_survives_fork(void) {
  start_thread(idle, NULL);
  sigset_t wanted, found;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR1);
  sigaddset(&wanted, SIGTRAP);
  pthread_sigmask(SIG_SETMASK, &wanted, NULL);
  pid_t child = must_fork();
  pthread_sigmask(SIG_SETMASK, NULL, &found);
  for (int i = 1; i < 32; i++) CHECK(sigismember(&found, i) == sigismember(&wanted, i));
  if (child == 0) _exit(0);
  reap(child);
}

MAIN(CASE(fork_interrupts_malloc), CASE(bare_fork_interrupts_malloc), CASE(fork_interrupts_fork),
     CASE(malloc_interrupts_fork), CASE(popen_beside_fork), CASE(atfork_beside_fork),
     CASE(handler_waits_for_popen), CASE(handler_waits_for_atfork), CASE(fork_beside_dlopen),
     CASE(forkpty_of_a_late_library), CASE(mask_survives_fork))
