/* The C ABI, with nothing that musl or bionic lacks. With an argument, makes that mistake. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "libc/expect.h"

static size_t (*remaining)(const void*);

static void* use_heap(void* handed_over) {
  free(handed_over);
  for (size_t size = 1; size < 3 << 20; size *= 5) {
    char* block = calloc(size, 1);
    EXPECT(block[size - 1] == 0 && malloc_usable_size(block) == size && remaining(block) == size);
    memset(block, 'x', size);
    block = reallocarray(block, size, 2);
    EXPECT(block[size - 1] == 'x');
    free(block);
    for (size_t alignment = 32; alignment <= 65536; alignment *= 8) {
      void* aligned[3] = {aligned_alloc(alignment, size), memalign(alignment, size)};
      EXPECT(posix_memalign(&aligned[2], alignment, size) == 0);
      for (int i = 0; i < 3; i++) {
        EXPECT((uintptr_t)aligned[i] % alignment == 0 && remaining(aligned[i]) == size);
        free(aligned[i]);
      }
    }
  }
  return strdup("from libc");
}

static void use_everything(void) {
  EXPECT(malloc(SIZE_MAX / 2) == NULL && errno == ENOMEM && calloc(SIZE_MAX / 2, 3) == NULL);
  /* Our handler is hidden. On bionic, debuggerd's stands for both. */
  struct sigaction ours, other;
  EXPECT(sigaction(SIGSEGV, NULL, &ours) == 0 && sigaction(SIGFPE, NULL, &other) == 0);
  EXPECT(ours.sa_handler == other.sa_handler);

  pthread_t threads[4];
  for (int i = 0; i < 4; i++) EXPECT(pthread_create(&threads[i], NULL, use_heap, malloc(50)) == 0);
  char* const mine = strdup("parent");
  const pid_t child = fork();
  if (child == 0) {
    strcpy(mine, "child");
    free(use_heap(mine));
    _exit(0);
  }
  int status = -1;
  EXPECT(waitpid(child, &status, 0) == child && status == 0 && strcmp(mine, "parent") == 0);
  for (int i = 0; i < 4; i++) {
    void* text = NULL;
    EXPECT(pthread_join(threads[i], &text) == 0 && remaining(text) == sizeof "from libc");
    free(text);
  }
}

/* A handle on libc leads to our functions too. */
static void use_libcs_names(void) {
  void* const libc = dlopen("libc.so", RTLD_NOW);
  if (libc == NULL) return; /* glibc has another name */
  void* (*libc_malloc)(size_t) = dlsym(libc, "malloc");
  void* (*libc_realloc)(void*, size_t) = dlsym(libc, "realloc");
  void (*libc_free)(void*) = dlsym(libc, "free");
  libc_free(libc_realloc(malloc(10), 1000));
  void* const block = libc_malloc(33);
  EXPECT(remaining(block) == 33);
  free(block);
}

int main(int argc, char** argv) {
  EXPECT(remaining = dlsym(RTLD_DEFAULT, "sticky_remaining"));
  use_everything();
  use_libcs_names();
  char* volatile small = malloc(13);
  /* A smaller size might be busy by now, and then stays open. */
  char* volatile large = malloc(40 << 20);
  const char* const mistake = argc > 1 ? argv[1] : "";
  if (strcmp(mistake, "heap-overflow") == 0) small[13] = 0;
  if (strcmp(mistake, "double-free") == 0) free(small);
  if (strcmp(mistake, "invalid-free") == 0) free(&argc);
  free(small);
  free(large);
  if (strcmp(mistake, "use-after-free") == 0) large[0] = 0;
  return 0;
}
