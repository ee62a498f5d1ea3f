/* Built by a plain compiler. */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "cases.h"

/* With WITHOUT_KEYS set, the library finds no protection key left and falls back on mprotect. */
__attribute__((constructor)) static void use_up_keys(void) {
  while (getenv("WITHOUT_KEYS") != NULL && pkey_alloc(0, 0) >= 0) continue;
}

struct tally {
  volatile long reads, writes;
  const void* volatile address;
  const void* volatile pc;
};

static void count(const void* address, const void* pc, int is_write, void* context) {
  struct tally* tally = context;
  __atomic_fetch_add(is_write ? &tally->writes : &tally->reads, 1, __ATOMIC_RELAXED);
  tally->address = address;
  tally->pc = pc;
  errno = EDOM;
}

__attribute__((noinline)) static long peek(const void* p) { return *(const volatile long*)p; }
__attribute__((noinline)) static void poke(void* p, long value) { *(volatile long*)p = value; }

static int is_in(const void* pc, uintptr_t function) { return (uintptr_t)pc - function < 32; }

static void hundred_at_once(void) {
  static struct tally tallies[100];
  long* objects[100];
  for (int i = 0; i < 100; i++) {
    objects[i] = opaque(calloc(3, sizeof(long)));
    OK(sticky_watch(objects[i] + 1, sizeof(long), count, &tallies[i]));
  }
  errno = 0;
  for (int i = 0; i < 100; i++) {
    for (int n = 0; n <= i % 7; n++) poke(objects[i] + 1, i + n);
    CHECK(tallies[i].address == objects[i] + 1 && is_in(tallies[i].pc, (uintptr_t)poke));
    for (int n = 0; n <= i % 5; n++) CHECK(peek(objects[i] + 1) == i + (i % 7));
    CHECK(is_in(tallies[i].pc, (uintptr_t)peek));
    poke(objects[i], 5);
    CHECK(peek(objects[i]) == 5 && peek(objects[i] + 2) == 0);
  }
  CHECK(errno == 0);
  for (int i = 0; i < 100; i += 2) OK(sticky_unwatch(objects[i] + 1, sizeof(long)));
  for (int i = 0; i < 100; i++) {
    peek(objects[i] + 1);
    CHECK(tallies[i].writes == (i % 7) + 1 && tallies[i].reads == (i % 5) + 1 + (i % 2));
    free(objects[i]);
  }
}

static void every_kind_of_object(void) {
  char* objects[] = {malloc(5000), malloc(1 << 20), aligned_alloc(4096, 8192),
                     sticky_isolated_alloc(5000, 0, 0)};
  for (size_t i = 0; i < sizeof(objects) / sizeof(objects[0]); i++) {
    struct tally tally = {0};
    char* p = opaque(objects[i]);
    OK(sticky_watch(p + 8, 4992, count, &tally));
    poke(p, 1);
    poke(p + 8, 2);
    poke(p + 4992, 3);
    CHECK(peek(p + 8) == 2 && tally.writes == 2 && tally.reads == 1);
    p = realloc(p, 3 << 20); /* ends the watch */
    CHECK(peek(p + 4992) == 3 && tally.writes == 2 && tally.reads == 1);
    free(p);
  }
}

/* From an unwatched page or granule into a watched one, and from one watched into another. */
static void across_a_border(void) {
  char* p = opaque(aligned_alloc(4096, 8192));
  struct tally before = {0}, near = {0}, far = {0};
  OK(sticky_watch(p + 4097, 1, count, &near));
  OK(sticky_watch(p + 4098, 8, count, &far));
  poke(p + 4090, -2);
  CHECK(near.writes == 1 && near.address == p + 4097 && far.writes == 0);
  OK(sticky_watch(p + 4095, 1, count, &before));
  CHECK(peek(p + 4090) == -2);
  CHECK(before.reads == 1 && near.reads == 1 && far.reads == 0);
  peek(p + 4098);
  CHECK(far.reads == 1);
}

static void string_functions(void) {
  static char expected[40000], outside[40000];
  for (size_t i = 0; i < sizeof(outside); i++) outside[i] = (char)(i * 7);
  for (size_t size = 1; size < sizeof(outside) - 300; size = (size * 5 / 2) + 1) {
    struct tally inside = {0}, beside = {0};
    char* p = opaque(calloc(1, size + 300));
    OK(sticky_watch(p + 100 + (size / 2), 1, count, &inside));
    OK(sticky_watch(p + 99, 1, count, &beside));
    OK(sticky_watch(p + 100 + size, 1, count, &beside));
    memset(p + 100, 0, size);
    CHECK(inside.writes > 0);
    inside.writes = 0;
    memcpy(p + 100, outside, size);
    CHECK(inside.writes > 0 && inside.reads == 0);
    memcpy(expected, p + 100, size);
    CHECK(inside.reads > 0 && memcmp(expected, outside, size) == 0);
    CHECK(beside.reads == 0 && beside.writes == 0);
    free(p);
  }
}

static void neighbours(void) {
  static char* objects[600];
  struct tally tally = {0};
  for (int i = 0; i < 600; i++) objects[i] = opaque(malloc(8));
  for (int i = 0; i < 600; i += 100) {
    /* Near the end of a page, strlen's first vector starts before its string. */
    while ((uintptr_t)objects[i] % 4096 >= 4096 - 128) objects[i] = opaque(malloc(8));
    OK(sticky_watch(objects[i], 8, count, &tally));
  }
  for (int round = 0; round < 3; round++) {
    for (int i = 0; i < 600; i++) {
      if (i % 100 == 0) continue;
      free(objects[i]);
      objects[i] = opaque(strdup("short"));
      CHECK(strlen(objects[i]) == 5);
    }
  }
  CHECK(tally.reads == 0 && tally.writes == 0);
}

/* Two more watches are on its page if `crowded`, so that one of the three has to trap the page. */
static char* neighbour_of_watch(struct tally* tally, int crowded) {
  char* objects[200];
  for (int i = 0; i < 200; i++) objects[i] = opaque(calloc(1, 64));
  for (int i = 0; i < 200; i++) {
    for (int j = 0; j < 200; j++) {
      if (i == j || (uintptr_t)objects[i] / 4096 != (uintptr_t)objects[j] / 4096) continue;
      for (int n = 0; n <= 2 * crowded; n++)
        OK(sticky_watch(objects[i] + (8 * n), 4, count, tally));
      return objects[j];
    }
  }
  _exit(1);
}

static void neighbours_do_io(void) {
  static struct tally tally;
  int ends[2];
  OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
  for (int crowded = 0; crowded <= 1; crowded++) {
    char* const p = neighbour_of_watch(&tally, crowded);
    struct iovec parts[] = {{p + 8, 2}, {p + 16, 3}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    strcpy(p, "hello");
    CHECK(write(ends[1], p, 5) == 5 && readv(ends[0], parts, 2) == 5);
    CHECK(sendmsg(ends[1], &message, 0) == 5 && read(ends[0], p + 32, 32) == 5);
    CHECK(send(ends[1], p + 33, 4, 0) == 4 && recvmsg(ends[0], &message, 0) == 4);
    CHECK(writev(ends[1], parts, 2) == 5 && recv(ends[0], p + 40, 24, 0) == 5);
    CHECK(strcmp(p + 32, "hello") == 0 && strcmp(p + 40, "elloo") == 0);
    CHECK(chdir("/usr") == 0 && getcwd(p, 64) == p && strcmp(p, "/usr") == 0);
    FILE* const stream = fdopen(dup(ends[1]), "w");
    CHECK(setvbuf(stream, NULL, _IONBF, 0) == 0 && fputs(p, stream) >= 0 && fclose(stream) == 0);
    CHECK(read(ends[0], p, 64) == 4 && getentropy(p, 16) == 0);
    int type = 0;
    socklen_t* const length = memcpy(p, &(socklen_t){64}, sizeof(socklen_t));
    CHECK(getsockopt(ends[0], SOL_SOCKET, SO_TYPE, &type, length) == 0 && *length == sizeof type);
  }
  CHECK(tally.reads == 0 && tally.writes == 0);
}

/* stdio passes blocks this long to the kernel without a copy of its own. */
static void neighbours_use_streams(void) {
  enum { SIZE = 9000 };
  static struct tally tally;
  char* const p = opaque(calloc(1, SIZE + 200));
  FILE* const stream = fdopen(memfd_create("block", 0), "w+");
  OK(setvbuf(stream, NULL, _IONBF, 0));
  OK(sticky_watch(p, 64, count, &tally));
  memset(p + 72, 'x', SIZE);
  CHECK(fwrite(p + 72, 3, SIZE / 3, stream) == SIZE / 3);
  memset(p + 72, 0, SIZE);
  rewind(stream);
  CHECK(fread(p + 72, 7, (SIZE / 7) + 1, stream) == SIZE / 7);
  CHECK(p[72] == 'x' && p[71 + SIZE] == 'x' && p[72 + SIZE] == 0 && tally.writes == 0);
}

/* Not even a call that libc knows nothing of notices the watch. */
static int is_untouched(char* p) { return syscall(SYS_getrandom, p, 8, 0) == 8; }

static void own_pages(void) {
  static struct tally tally;
  char* objects[100];
  for (int i = 0; i < 100; i++) objects[i] = strcpy(opaque(malloc(40)), "kept");
  char* const moved = sticky_own_pages(objects[50]);
  CHECK(moved != NULL && sticky_own_pages(moved) == moved && sticky_remaining(moved) == 40);
  CHECK(strcmp(moved, "kept") == 0);
  GIVES_NULL(sticky_own_pages(objects[50]), EINVAL);
  GIVES_NULL(sticky_own_pages(objects[0] + 1), EINVAL);
  OK(sticky_watch(moved, 40, count, &tally));
  for (int i = 0; i < 100; i++) CHECK(i == 50 || is_untouched(objects[i]));
  poke(moved + 32, 1);
  CHECK(tally.writes == 1);
  free(moved);
}

static long* field;
static pthread_barrier_t watched;
static void* write_field(void* wait) {
  if (wait != NULL) pthread_barrier_wait(&watched);
  poke(field, peek(field) + 1);
  return NULL;
}

static void in_registers(void) {
  static struct tally tally, other;
  const int free_descriptor = dup(0);
  OK(close(free_descriptor));
  pthread_t thread;
  OK(pthread_barrier_init(&watched, NULL, 2));
  OK(pthread_create(&thread, NULL, write_field, &watched));
  field = opaque(calloc(3, 8));
  OK(sticky_watch(field, 8, count, &tally));
  CHECK(is_untouched((char*)(field + 1)));
  pthread_barrier_wait(&watched);
  OK(pthread_join(thread, NULL));
  run_threads(1, write_field);
  CHECK(tally.writes == 2 && tally.reads == 2 && is_in(tally.pc, (uintptr_t)poke));
  ((volatile char*)field)[3] = 0;
  CHECK(tally.writes == 3 && tally.address == (char*)field + 3);
  OK(sticky_watch(field + 1, 8, count, &other));
  poke((char*)field + 4, 0);
  CHECK(tally.writes == 4 && other.writes == 1 && is_untouched((char*)(field + 2)));
  sigset_t trap;
  OK(sigemptyset(&trap) | sigaddset(&trap, SIGTRAP) | sigprocmask(SIG_BLOCK, &trap, NULL));
  poke(field, 1);
  poke(field, 2);
  OK(sigprocmask(SIG_UNBLOCK, &trap, NULL));
  CHECK(tally.writes == 5 && peek(field) == 2);
  free(field);
  CHECK(dup(0) == free_descriptor);
}

static void registers_refused(void) {
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EACCES), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}));
  static struct tally tally;
  field = opaque(calloc(3, 8));
  OK(sticky_watch(field, 8, count, &tally));
  run_threads(1, write_field);
  CHECK(tally.writes == 1 && tally.reads == 1 && !is_untouched((char*)(field + 1)));
  neighbours_do_io();
}

#ifdef __aarch64__
/* memset, memcpy and memmove as FEAT_MOPS has them: on x0, with x1 and the size in x2. */
#define BULK(to, with, size, first, second, third)                                               \
  do {                                                                                           \
    register uintptr_t x0 __asm__("x0") = (uintptr_t)(to), x1 __asm__("x1") = (uintptr_t)(with), \
                          x2 __asm__("x2") = (size);                                             \
    __asm__ volatile(".inst " #first "," #second "," #third                                      \
                     : "+r"(x0), "+r"(x1), "+r"(x2)                                              \
                     :                                                                           \
                     : "memory", "cc");                                                          \
  } while (0)
#define SET(to, value, size) BULK(to, value, size, 0x19c10440, 0x19c14440, 0x19c18440)
#define COPY(to, from, size) BULK(to, from, size, 0x19010440, 0x19410440, 0x19810440)
#define MOVE(to, from, size) BULK(to, from, size, 0x1d010440, 0x1d410440, 0x1d810440)

static void bulk_instructions(void) {
  enum { SIZE = 20000 };
  static char outside[SIZE];
  for (size_t i = 0; i < SIZE; i++) outside[i] = (char)(i * 7);
  for (size_t at = 21; at < SIZE - 20; at = at * 3 + 1) {
    struct tally inside = {0}, last = {0}, beside = {0};
    char* p = opaque(calloc(1, SIZE + 8));
    OK(sticky_watch(p + at, 1, count, &inside));
    OK(sticky_watch(p + SIZE - 9, 1, count, &last));
    OK(sticky_watch(p + SIZE, 1, count, &beside));
    SET(p, 1, SIZE);
    CHECK(inside.writes == 1 && inside.address == p + at && last.writes == 1);
    COPY(p, outside, SIZE);
    CHECK(inside.writes == 2 && inside.reads == 0 && last.writes == 2);
    MOVE(p + 3, p, SIZE - 3);
    CHECK(inside.writes == 3 && inside.reads == 1 && last.writes == 3 && last.reads == 1);
    CHECK(beside.reads == 0 && beside.writes == 0);
    CHECK(memcmp(p + 3, outside, SIZE - 3) == 0);
    free(p);
  }
  static struct tally tally;
  char* p = opaque(calloc(1, SIZE));
  OK(sticky_watch(p, 1, count, &tally));
  puts("heap-overflow");
  DIES(SET(p, 0, SIZE + 16));
}
#else
static void bulk_instructions(void) { _exit(2); }
#endif

static volatile long old_value;
static volatile int calls;
static void busy_callback(const void* address, const void* pc, int is_write, void* context) {
  (void)pc, (void)is_write;
  old_value = peek(address);
  free(opaque(malloc(8)));
  if (++calls == 3) OK(sticky_unwatch(context, 8));
}

static void callback_does_things(void) {
  long* p = opaque(calloc(1, 8));
  OK(sticky_watch(p, 8, busy_callback, p));
  for (int i = 1; i <= 5; i++) poke(p, i);
  CHECK(calls == 3 && old_value == 2 && peek(p) == 5);
}

static void count_in_place(const void* address, const void* pc, int is_write, void* context) {
  (void)address, (void)pc;
  volatile char* const bytes = context;
  if (is_write) bytes[7] = (char)(bytes[7] + bytes[0]);
}

/* The callback sees the byte from before the write, and what it stores beside that byte stays. */
static void callback_writes(void) {
  volatile char* p = opaque(calloc(1, 8));
  OK(sticky_watch((void*)p, 8, count_in_place, (void*)p));
  for (char i = 1; i <= 4; i++) p[0] = i;
  CHECK(p[0] == 4 && p[7] == 0 + 1 + 2 + 3);
}

enum { ROUNDS = 500 };
static long* counter;
static void* add_atomically(void* unused) {
  for (int i = 0; i < ROUNDS; i++) __atomic_fetch_add(counter, 1, __ATOMIC_SEQ_CST);
  return unused;
}

static void threads(void) {
  static struct tally tally;
  counter = opaque(calloc(1, 8));
  OK(sticky_watch(counter, 8, count, &tally));
  run_threads(4, add_atomically);
  CHECK(peek(counter) == 4 * ROUNDS);
  printf("%ld of %d\n", tally.writes, 4 * ROUNDS);
}

static void* watch_and_unwatch(void* number) {
  long* own = counter + (intptr_t)number;
  for (int i = 0; i < 300; i++) {
    struct tally tally = {0};
    OK(sticky_watch(own, 8, count, &tally));
    poke(own, i);
    OK(sticky_unwatch(own, 8));
    CHECK(peek(own) == i && tally.writes <= 1 && tally.reads == 0);
  }
  return NULL;
}

static void watches_come_and_go(void) {
  counter = opaque(calloc(4, 8));
  run_threads(4, watch_and_unwatch);
}

static volatile sig_atomic_t handled;
static void on_timer(int signal) {
  (void)signal;
  peek(counter);
  handled++;
}

static void timer_signals(void) {
  static struct tally tally;
  counter = opaque(calloc(1, 8));
  OK(sticky_watch(counter, 8, count, &tally));
  signal(SIGALRM, on_timer);
  OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL));
  long writes = 0;
  while (handled < 50) poke(counter, ++writes);
  signal(SIGALRM, SIG_IGN);
  CHECK(tally.writes == writes && tally.reads == handled);
}

static sigjmp_buf escape;
static void on_own_fault(int signal) { siglongjmp(escape, signal); }

static void own_handlers(void) {
  static struct tally tally;
  long* p = opaque(calloc(1, 8));
  signal(SIGTRAP, on_own_fault);
  OK(sticky_watch(p, 8, count, &tally));
  CHECK(signal(SIGTRAP, on_own_fault) == on_own_fault);
  CHECK(signal(SIGSEGV, on_own_fault) == SIG_DFL);
  char* closed = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  static volatile int caught;
  caught += sigsetjmp(escape, 1);
  poke(p, 1);
  if (caught == 0) raise(SIGTRAP);
  if (caught == SIGTRAP) peek(closed);
  CHECK(caught == SIGTRAP + SIGSEGV && tally.writes == 3);
}

static void after_fork(void) {
  static struct tally tally;
  long* p = opaque(calloc(1, 8));
  OK(sticky_watch(p, 8, count, &tally));
  const pid_t child = fork();
  poke(p, child == 0 ? 1 : 2);
  CHECK(tally.writes == 1 && tally.reads == 0);
  if (child == 0) _exit(0);
  CHECK(status_of(child) == 0 && peek(p) == 2);
}

static void bugs_are_still_found(void) {
  static struct tally tally;
  char* p = opaque(calloc(1, 32));
  OK(sticky_watch(p, 32, count, &tally));
  puts("heap-overflow");
  DIES(poke(p + 28, -1); free(p));
}

static void bad_calls(void) {
  static struct tally tally;
  char on_stack[8];
  char* p = opaque(calloc(1, 24));
  char* freed = opaque(malloc(24));
  OK(sticky_watch(freed, 8, count, &tally));
  free(opaque(freed));
  FAILS(sticky_unwatch(freed, 8), EINVAL);
  FAILS(sticky_watch(freed, 8, count, &tally), EINVAL);
  FAILS(sticky_watch(NULL, 8, count, &tally), EINVAL);
  FAILS(sticky_watch(on_stack, 8, count, &tally), EINVAL);
  FAILS(sticky_watch(p, 0, count, &tally), EINVAL);
  FAILS(sticky_watch(p, 25, count, &tally), EINVAL);
  FAILS(sticky_watch(p, SIZE_MAX, count, &tally), EINVAL);
  FAILS(sticky_watch(p, 8, NULL, NULL), EINVAL);
  FAILS(sticky_unwatch(p, 8), EINVAL);
  OK(sticky_watch(p, 8, count, &tally));
  FAILS(sticky_watch(p + 7, 8, count, &tally), EINVAL);
  FAILS(sticky_unwatch(p, 4), EINVAL);
  peek(p);
  peek(p + 8);
  CHECK(tally.reads == 1);
}

static void unsupported(void) { FAILS(sticky_watch(opaque(malloc(8)), 8, count, NULL), ENOTSUP); }

MAIN(CASE(hundred_at_once), CASE(every_kind_of_object), CASE(across_a_border),
     CASE(string_functions), CASE(neighbours), CASE(callback_does_things), CASE(threads),
     CASE(watches_come_and_go), CASE(timer_signals), CASE(own_handlers), CASE(after_fork),
     CASE(callback_writes), CASE(neighbours_use_streams), CASE(registers_refused),
     CASE(neighbours_do_io), CASE(own_pages), CASE(in_registers), CASE(bulk_instructions),
     CASE(bugs_are_still_found), CASE(bad_calls), CASE(unsupported))
