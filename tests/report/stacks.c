/* Allocates from stacks that are hard to walk. For track=1. */
#include "compat/common.h"

#include <execinfo.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <ucontext.h>

#define NOINLINE __attribute__((noinline))

static NOINLINE void allocate(void) { free((void*)opaque((size_t)malloc(40))); }

/* Prints the callers as libgcc's unwinder has them, then has ours reported for the same frame. */
static NOINLINE void show(void) {
  void* frames[32];
  int count = backtrace(frames, 32);
  for (int i = 1; i < count; i++) dprintf(1, "%p\n", frames[i]);
  void* volatile object = malloc(40);
  free(object);
  free(object);
  opaque(0);
}

static NOINLINE void with_alloca(size_t size) {
  volatile char buffer[size];
  buffer[0] = 0;
  show();
  opaque(buffer[0]);
}
static NOINLINE void with_large_frame(void) {
  volatile char buffer[300000];
  buffer[0] = 0;
  with_alloca(opaque(100));
  opaque(buffer[0]);
}
/* GCC describes such a frame by an expression. */
static NOINLINE void with_alloca_in_aligned_frame(size_t size) {
  _Alignas(256) volatile char aligned[8] = {0};
  volatile char buffer[size];
  buffer[0] = 0;
  with_large_frame();
  opaque((size_t)aligned + buffer[0]);
}
static NOINLINE void with_aligned_frame(void) {
  _Alignas(256) volatile char buffer[8] = {0};
  with_alloca_in_aligned_frame(opaque(50));
  opaque(buffer[0]);
}
static int compare(const void* a, const void* b) {
  with_aligned_frame();
  return (int)opaque(0);
}
static void varied_frames(void) {
  int numbers[2] = {0};
  qsort(numbers, 2, sizeof(int), compare);
}

static void* call(void* function) {
  ((void (*)(void))function)();
  return (void*)opaque(0);
}
static void in_thread(void) { pthread_join(start_thread(call, varied_frames), NULL); }

static void raise_or_show(int number) {
  if (number == SIGUSR1) raise(SIGUSR2);
  if (number == SIGUSR2) show();
  opaque(0);
}
static void in_nested_handlers(void) {
  signal(SIGUSR1, raise_or_show);
  signal(SIGUSR2, raise_or_show);
  raise(SIGUSR1);
  opaque(0);
}

static int in_callback(struct dl_phdr_info* info, size_t size, void* data) {
  show();
  return (int)opaque(1);
}
static void under_loader_lock(void) { dl_iterate_phdr(in_callback, NULL); }

static void* call_through(const char* variable, void (*function)(void), void* expected) {
  void* plugin = dlopen(getenv(variable), RTLD_NOW);
  CHECK(plugin);
  int (*call_back)(void (*)(void)) = dlsym(plugin, "call_back");
  CHECKF(!expected || expected == call_back, "the second plugin did not take the first's place");
  call_back(function);
  dlclose(plugin);
  return call_back;
}
static void reused_addresses(void) {
  void* frame;
  backtrace(&frame, 1); /* loads libgcc now, and not into the plugin's place */
  call_through("FIRST", allocate, NULL);
  call_through("SECOND", show, call_through("FIRST", allocate, NULL));
}

/* lying_frame claims 2 MiB of stack that it does not have, and bare_frame has no table at all. */
void lying_frame(void (*function)(void));
void bare_frame(void (*function)(void));
#ifdef __x86_64__
#define BODY(rule) "push %rbx\n" rule "call *%rdi\n pop %rbx\n ret\n"
#define LIE ".cfi_def_cfa_offset 0x200000\n"
#else
#define BODY(rule) "stp x29, x30, [sp, -16]!\n" rule "blr x0\n ldp x29, x30, [sp], 16\n ret\n"
#define LIE ".cfi_def_cfa_offset 0x200000\n .cfi_offset 30, -8\n"
#endif
__asm__(".pushsection .text\n .p2align 4\n lying_frame: .cfi_startproc\n" BODY(
    LIE) ".cfi_endproc\n"
         "bare_frame:\n" BODY("") ".popsection\n");

static void wrong_tables(void) {
  lying_frame(allocate);
  bare_frame(allocate);
}

/* Each stack has inaccessible memory above it, in the place of the previous, larger one. */
static void coroutines(void) {
  char* area = mmap(NULL, 8 * MB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (size_t usable = 4 * MB; usable >= 64 * KB; usable /= 4) {
    CHECK(mprotect(area, 8 * MB, PROT_NONE) == 0);
    CHECK(mprotect(area, usable, PROT_READ | PROT_WRITE) == 0);
    ucontext_t back, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = area, .ss_size = 64 * KB};
    coroutine.uc_link = &back;
    makecontext(&coroutine, wrong_tables, 0);
    CHECK(swapcontext(&back, &coroutine) == 0);
  }
}

static void on_signal(int signal) { allocate(); }
static void signal_stack(void) {
  stack_t stack = {.ss_sp = malloc(64 * KB), .ss_size = 64 * KB};
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
  CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
  raise(SIGUSR1);
}

static int done;
static void open_and_close(void) {
  for (int i = 0; !LOAD(done); i++) call_through(i % 2 ? "FIRST" : "SECOND", allocate, NULL);
}
static void fork_beside_dlopen(void) {
  pthread_t thread = start_thread(call, open_and_close);
  for (int i = 0; i < 30; i++) {
    pid_t child = must_fork();
    if (child == 0) {
      wrong_tables();
      _exit(0);
    }
    reap(child);
  }
  STORE(done, 1);
  pthread_join(thread, NULL);
}

static pthread_barrier_t barrier;
static int stay_in_loader(struct dl_phdr_info* info, size_t size, void* data) {
  pthread_barrier_wait(&barrier);
  for (;;) pause();
}
static void hold_loader_lock(void) { dl_iterate_phdr(stay_in_loader, NULL); }

/* The stack leads through a library that dlopen brought. */
static int (*call_back)(void (*)(void));
static void load_plugin(void) {
  call_back = dlsym(dlopen(getenv("FIRST"), RTLD_NOW), "call_back");
  CHECK(call_back);
}
static void beside_loader_lock(void) {
  load_plugin();
  pthread_barrier_init(&barrier, NULL, 2);
  start_thread(call, hold_loader_lock);
  pthread_barrier_wait(&barrier);
  alarm(60);
  call_back(allocate);
  _exit(0);
}

#define ALLOW(name)                                      \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
static void sandboxed(void) {
  struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                 ALLOW(mmap),
                                 ALLOW(munmap),
                                 ALLOW(mprotect),
                                 ALLOW(madvise),
                                 ALLOW(futex),
                                 ALLOW(exit_group),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  const struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  load_plugin();
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  volatile char untouched[opaque(100 * KB)];
  untouched[0] = 0;
  call_back(wrong_tables);
  _exit(untouched[0]);
}
static void sandboxed_thread(void) { pthread_join(start_thread(call, sandboxed), NULL); }

static void through_plugin(void) { opaque((size_t)call_through("FIRST", show, NULL)); }

MAIN(CASE(in_nested_handlers), CASE(through_plugin), CASE(beside_loader_lock), CASE(sandboxed),
     CASE(sandboxed_thread), CASE(varied_frames), CASE(in_thread), CASE(under_loader_lock),
     CASE(reused_addresses), CASE(wrong_tables), CASE(coroutines), CASE(signal_stack),
     CASE(fork_beside_dlopen))
