/* Shared by every program of the suite: case table, checks and measurements.
 * Nothing here allocates unless its name says so. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Only a deadlock should take this long, however busy the machine. */
#define PATIENCE_S 25
#define KB ((size_t)1 << 10)
#define MB ((size_t)1 << 20)
#define GB ((size_t)1 << 30)
#define COUNT(a) (sizeof(a) / sizeof((a)[0]))
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))
#define ALIGNED(p, a) (opaque((uintptr_t)(p)) % (a) == 0)
#define LOAD(x) __atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define STORE(x, v) __atomic_store_n(&(x), (v), __ATOMIC_RELEASE)
#define CHECK(c) CHECKF(c, "%s", #c)
#define CHECKF(c, ...) ((c) ? (void)0 : fail(__FILE_NAME__, __LINE__, __VA_ARGS__))
#define CASE(f) {#f, f}

struct test_case {
  const char* name;
  void (*run)(void);
};
static char** saved_argv;

__attribute__((noreturn, format(printf, 3, 4))) static inline void fail(const char* file, int line,
                                                                        const char* fmt, ...) {
  char buf[300];
  va_list ap;
  va_start(ap, fmt);
  int n = snprintf(buf, 60, "%s:%d: ", file, line);
  vsnprintf(buf + n, sizeof buf - n - 1, fmt, ap);
  va_end(ap);
  n = (int)strlen(buf);
  buf[n++] = '\n';
  syscall(SYS_write, 2, buf, n);
  _exit(1);
}

/* Hides a value from the optimiser, so that no check is folded away. */
static inline size_t opaque(size_t v) {
  __asm__ volatile("" : "+r"(v));
  return v;
}

/* Asks libc itself, since the library offers some calls that an older one lacks. */
static inline int libc_has(const char* name) {
  return dlsym(dlopen("libc.so.6", RTLD_NOW), name) != NULL;
}

static inline uint32_t rnd(uint32_t* s) {
  *s = *s * 1664525u + 1013904223u;
  return *s >> 8;
}

/* Mostly small, sometimes medium, rarely large. */
static inline size_t rnd_size(uint32_t* s) {
  uint32_t k = rnd(s) % 256;
  return 1 + rnd(s) % (k == 0 ? 400 * KB : k < 24 ? 16 * KB : 512);
}

static inline int all_bytes(const void* p, int v, size_t n) {
  const unsigned char* b = (const unsigned char*)p;
  return n == 0 || (b[0] == (unsigned char)v && memcmp(b, b + 1, n - 1) == 0);
}

static inline char* alloc_filled(size_t n, int v) {
  char* p = (char*)malloc(n);
  CHECKF(p, "malloc(%zu) failed, errno %d", n, errno);
  return (char*)memset(p, v, n);
}

/* Random allocate / verify / free traffic. Leaves nothing behind. */
static inline void alloc_churn(uint32_t seed, int steps) {
  char* p[32] = {0};
  size_t n[32] = {0};
  for (int i = 0; i < steps + 32; i++) {
    int k = i < steps ? (int)(rnd(&seed) % 32) : i - steps;
    CHECKF(all_bytes(p[k], k + 1, n[k]), "a live block of %zu bytes changed", n[k]);
    free(p[k]);
    if (i < steps) p[k] = alloc_filled(n[k] = rnd_size(&seed), k + 1);
  }
}

/* Allocates and writes `total` bytes, a third each in small, medium and large blocks. */
static inline void** alloc_bulk(size_t total) {
  static const size_t sizes[] = {400, 20 * KB, 2 * MB};
  void **head = NULL, **tail = NULL;
  for (size_t s = 0; s < COUNT(sizes); s++)
    for (size_t got = 0; got < total / 3; got += sizes[s]) {
      void** p = (void**)alloc_filled(sizes[s], 0x6b);
      *p = NULL;
      if (tail)
        *tail = p;
      else
        head = p;
      tail = p;
    }
  return head;
}

static inline void free_chain(void** p) {
  while (p) {
    void** next = (void**)*p;
    free(p);
    p = next;
  }
}

static inline double seconds(clockid_t clock) {
  struct timespec t;
  clock_gettime(clock, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

static inline pthread_t start_thread(void* (*f)(void*), void* arg) {
  pthread_t t;
  int e = pthread_create(&t, NULL, f, arg);
  CHECKF(e == 0, "pthread_create failed, error %d", e);
  return t;
}

static inline void* churn_thread(void* seed) {
  alloc_churn((uint32_t)(uintptr_t)seed, 2000);
  return NULL;
}

static inline pid_t must_fork(void) {
  pid_t pid = fork();
  CHECKF(pid >= 0, "fork failed, errno %d", errno);
  if (pid == 0)
    alarm(PATIENCE_S); /* a stuck child ends by itself, even outside the process group */
  return pid;
}

static inline int wait_status(pid_t pid) {
  int status;
  CHECK(waitpid(pid, &status, 0) == pid);
  return status;
}

static inline void reap(pid_t pid) {
  int status = wait_status(pid);
  CHECKF(status == 0, "child ended with wait status %#x", status);
}

/* The number after `key` in a small /proc file. */
static inline long proc_value(const char* path, const char* key) {
  char buf[8192];
  int fd = open(path, O_RDONLY);
  CHECKF(fd >= 0, "cannot open %s", path);
  ssize_t n = read(fd, buf, sizeof buf - 1);
  close(fd);
  buf[n > 0 ? n : 0] = 0;
  char* at = strstr(buf, key);
  CHECKF(at, "no %s in %s", key, path);
  return atol(at + strlen(key));
}

static inline void each_mapping(void (*visit)(const char* line, void* arg), void* arg) {
  char buf[4096], line[128];
  size_t len = 0;
  int fd = open("/proc/self/maps", O_RDONLY);
  CHECK(fd >= 0);
  for (ssize_t n; (n = read(fd, buf, sizeof buf)) > 0;)
    for (ssize_t i = 0; i < n; i++) {
      if (buf[i] == '\n') {
        line[len] = 0;
        len = 0;
        visit(line, arg);
      } else if (len < sizeof line - 1)
        line[len++] = buf[i];
    }
  close(fd);
}

static inline void count_line(const char* line, void* n) {
  (void)line;
  ++*(long*)n;
}
static inline long mapping_count(void) {
  long n = 0;
  each_mapping(count_line, &n);
  return n;
}

struct backing {
  ino_t seen[512];
  size_t n;
  long kb;
};

static inline void add_backing(const char* path, struct backing* b) {
  struct stat st;
  if (stat(path, &st) || !S_ISREG(st.st_mode) || st.st_nlink || b->n == COUNT(b->seen)) return;
  for (size_t i = 0; i < b->n; i++)
    if (b->seen[i] == st.st_ino) return;
  b->seen[b->n++] = st.st_ino;
  b->kb += st.st_blocks / 2;
}

static inline void add_shared_mapping(const char* line, void* b) {
  char path[96], *end;
  unsigned long from = strtoul(line, &end, 16), to = strtoul(end + 1, &end, 16);
  if (end[4] != 's') return;
  snprintf(path, sizeof path, "/proc/self/map_files/%lx-%lx", from, to);
  add_backing(path, (struct backing*)b);
}

/* Pss in KiB, plus pages that a nameless file (a memfd, shared anonymous memory) still
 * holds although they are unmapped: MADV_DONTNEED hides those from Pss and frees nothing.
 * Without privilege only files with an open descriptor can be seen. */
static inline long footprint_kb(void) {
  static struct backing b;
  b.n = 0;
  b.kb = 0;
  each_mapping(add_shared_mapping, &b);
  for (int fd = 3; fd < 1024; fd++) {
    char path[32];
    if (fcntl(fd, F_GETFD) < 0) continue;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    add_backing(path, &b);
  }
  long hidden = b.kb - proc_value("/proc/self/smaps_rollup", "\nPss_Shmem:");
  return proc_value("/proc/self/smaps_rollup", "\nPss:") + (hidden > 0 ? hidden : 0);
}

static inline void set_limit(int resource, rlim_t value) {
  struct rlimit r = {value, value};
  CHECK(syscall(SYS_prlimit64, 0, resource, &r, NULL) == 0);
}

/* Some cases prepare the process and start again, so the allocator starts in that state. */
static inline int restarted(void) { return saved_argv[2] != NULL; }

static inline void restart(void) {
  execl("/proc/self/exe", saved_argv[0], saved_argv[1], "again", (char*)NULL);
  CHECKF(0, "exec failed, errno %d", errno);
}

static inline int run_case(int argc, char** argv, const struct test_case* cases, size_t n) {
  saved_argv = argv;
  if (argc == 2 && !strcmp(argv[1], "--list")) {
    for (size_t i = 0; i < n; i++) puts(cases[i].name);
    return 0;
  }
  for (size_t i = 0; argc >= 2 && i < n; i++)
    if (!strcmp(argv[1], cases[i].name)) {
      alarm(4 * PATIENCE_S);
      cases[i].run();
      return write(2, "case-done\n", 10) != 10;
    }
  fprintf(stderr, "usage: %s --list | CASE\n", argv[0]);
  return 2;
}

#define MAIN(...)                                        \
  static const struct test_case cases[] = {__VA_ARGS__}; \
  int main(int argc, char** argv) { return run_case(argc, argv, cases, COUNT(cases)); }
