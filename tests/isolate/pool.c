/* pool CASE [no-markers]: objects on guard pages, through sticky_isolated_alloc and through
 * sampling. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stickymalloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "probe.h"

static char* isolated(size_t size) {
  char* object = sticky_isolated_alloc(size, 0, 0);
  REQUIRE(object != NULL);
  return object;
}

static void shapes(void) {
  for (size_t alignment = 16; alignment <= 1 << 20; alignment *= 16) {
    for (size_t size = 0; size < 3 << 20; size = (size * 3) + 1) {
      char* object = sticky_isolated_alloc(size, alignment, 0);
      REQUIRE(object != NULL && (uintptr_t)object % alignment == 0);
      REQUIRE(malloc_usable_size(object) == size && sticky_remaining(object) == size);
      REQUIRE(size == 0 || !is_readable(object + ((size + alignment - 1) & -alignment)));
      memset(object, 1, size);
      free(object);
      REQUIRE(!is_readable(object));
    }
  }
  REQUIRE(sticky_isolated_alloc(8, 24, 0) == NULL && errno == EINVAL);
  REQUIRE(sticky_isolated_alloc(8, 0, 1) == NULL && errno == EINVAL);
  REQUIRE(sticky_isolated_alloc(SIZE_MAX, 0, 0) == NULL && errno == ENOMEM);
  REQUIRE(sticky_isolated_alloc(8, (size_t)1 << 63, 0) == NULL && errno == ENOMEM);
}

static void statistics(void) {
  const size_t before = mallinfo2().uordblks;
  char* object = isolated(100000);
  REQUIRE(mallinfo2().uordblks == before + 100000);
  free(object);
  REQUIRE(mallinfo2().uordblks == before);
}

static void quarantine(void) {
  enum { COUNT = 6000, DELAY = 30 };
  static uintptr_t seen[COUNT];
  int reused = 0;
  int in_order = 0;
  for (int i = 0; i < COUNT; i++) {
    char* object = isolated(64);
    REQUIRE(object[0] == 0 && object[63] == 0);
    memset(object, 1, 64);
    seen[i] = (uintptr_t)object << 8;
    for (int j = i - 1; j >= 0; j--) {
      if (seen[j] != seen[i]) continue;
      REQUIRE(i - j > DELAY);
      reused++;
      in_order += j > 0 && seen[j - 1] == seen[i - 1];
      break;
    }
    free(object);
  }
  REQUIRE(reused > COUNT / 2 && in_order < reused / 10);
}

/* More objects than can have mappings of their own. Prints whether the last has guard pages. None
 * may be near an ordinary one, or have its tag. */
static void full(void) {
  enum { COUNT = 30000 }; /* more than the heap has mappings for */
  static char* objects[COUNT];
  const int alias = strcmp(sticky_mode(), "alias") == 0;
  const int shift = alias ? 37 : 56;
  unsigned tags[2] = {0, 0};
  for (int i = 0; i < COUNT; i++) objects[i] = isolated(32);
  REQUIRE(is_guarded(objects[0], 32) && is_guarded(objects[COUNT / 2], 32));
  const int all_guarded = is_guarded(objects[COUNT - 2], 32);
  printf("%d", all_guarded);
  for (int i = COUNT - 1000; i < COUNT && !all_guarded; i++)
    tags[0] |= 1U << ((uintptr_t)objects[i] >> shift & 15);
  for (int i = 0; i < COUNT; i++) free(objects[i]);
  for (int i = 0; i < COUNT; i++) {
    const uintptr_t ordinary = (uintptr_t)malloc(32);
    tags[1] |= 1U << (ordinary >> shift & 15);
    for (int j = i % 200; j < COUNT; j += 200) {
      REQUIRE(((ordinary ^ (uintptr_t)objects[j]) & ~((uintptr_t)15 << shift)) >= 65536);
    }
  }
  if (alias || strcmp(sticky_mode(), "mte") == 0) REQUIRE((tags[0] & tags[1]) == 0);
}

static void growth(void) {
  char* object = isolated(16);
  object[0] = 7;
  for (size_t size = 32; size < 4 << 20; size *= 2) {
    object = realloc(object, size);
    REQUIRE(object[0] == 7 && !is_readable(object + size));
  }
  /* Moving it at each of these steps would copy a terabyte. */
  for (size_t size = 4 << 20; size < 96 << 20; size += 4096) object = realloc(object, size);
  REQUIRE(object[0] == 7);
}

/* What a program may do to the pages of its own block must not outlive the block. */
static void own_pages(void) {
  const uintptr_t page = (uintptr_t)getpagesize();
  for (int i = 0; i < 1500; i++) {
    char* object = malloc(3 * page);
    memset(object, 1, 3 * page);
    void* inside = (void*)(((uintptr_t)object + page - 1) & -page);
    if (i % 3 == 0) REQUIRE(mprotect(inside, page, PROT_READ) == 0);
    if (i % 7 == 0) REQUIRE(mlock(inside, page) == 0);
    REQUIRE(is_guarded(object, 3 * page));
    free(object);
    REQUIRE(!is_readable(inside));
  }
}

static void* churn(void* unused) {
  for (size_t i = 0; i < 4000; i++) {
    const size_t size = 1 + (i * 37 % 20000);
    char* object = calloc(1, size);
    REQUIRE(object != NULL && object[size - 1] == 0);
    object[size - 1] = 1;
    free(object);
  }
  return unused;
}

static void threads_and_forks(void) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, churn, NULL);
  for (int i = 0; i < 20; i++) {
    int status = 1;
    if (fork() == 0) _exit(malloc((size_t)1 << i) == NULL);
    REQUIRE(wait(&status) > 0 && status == 0);
  }
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

static void long_lived(void) {
  for (int i = 0; i < 100000; i++) REQUIRE(malloc(40) != NULL);
  /* The program still has room for mappings of its own. */
  for (int i = 0; i < 1000; i++)
    REQUIRE(mmap(NULL, 65536, i % 2 * PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  const struct rlimit limit = {1, 1};
  REQUIRE(setrlimit(RLIMIT_AS, &limit) == 0);
  free(malloc(40));
}

/* For on_error=log: pages that were opened for a fault must not reach a later sample. */
static void logged_faults(void) {
  for (volatile int i = 0; i < 1000; i++) {
    volatile char* volatile object = malloc(32);
    REQUIRE(object[0] == 0 && is_guarded((char*)object, 32));
    object[0] = 1;
    object[32] = 1;
    REQUIRE(object[0] == 1);
    free((char*)object);
    REQUIRE(!is_readable((char*)object));
    object[0] = 1;
  }
}

static pthread_barrier_t both;
static void* free_at_once(void* object) {
  pthread_barrier_wait(&both);
  free(object);
  return NULL;
}

/* For on_error=log: each object is freed twice at once, and may then be handed out only once. */
static void racing_frees(void) {
  pthread_barrier_init(&both, NULL, 2);
  for (int i = 0; i < 1500; i++) {
    pthread_t other;
    char* object = isolated(32);
    pthread_create(&other, NULL, free_at_once, object);
    free_at_once(object);
    pthread_join(other, NULL);
  }
  for (int i = 0; i < 3000; i++) REQUIRE(isolated(32)[0]++ == 0);
}

/* As on a kernel before Linux 6.13. */
static void refuse_guard_markers(void) {
  enum { GUARD_INSTALL = 102 };
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, GUARD_INSTALL, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

int main(int argc, char** argv) {
  if (argc == 3) {
    refuse_guard_markers();
    execl(argv[0], argv[0], argv[1], NULL);
  }
  REQUIRE(argc == 2);
#define CASE(function) \
  if (strcmp(argv[1], #function) == 0) return function(), 0
  CASE(shapes);
  CASE(statistics);
  CASE(quarantine);
  CASE(full);
  CASE(growth);
  CASE(own_pages);
  CASE(threads_and_forks);
  CASE(long_lived);
  CASE(logged_faults);
  CASE(racing_frees);
  return 2;
}
