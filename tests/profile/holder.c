/* Holds known amounts of memory from known functions, while it allocates and frees much more. */
#include <dlfcn.h>
#include <jemalloc/jemalloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libc/expect.h"

#define SITE __attribute__((noinline))
enum { MIB = 1 << 20, EACH = 16 * MIB };
static void* volatile last;

SITE static void hold_small(size_t bytes) {
  for (size_t held = 0; held < bytes; held += 128) last = malloc(128); /* THE SMALL ONES */
}

SITE static void hold_zeroed(void) {
  for (size_t held = 0; held < EACH; held += 40000) last = calloc(100, 400);
}

SITE static void hold_aligned(void) {
  for (size_t held = 0; held < EACH; held += 3072) last = aligned_alloc(256, 3072);
}

SITE static void hold_large(void) {
  for (size_t held = 0; held < EACH; held += MIB) last = malloc(MIB);
}

SITE static void* born(size_t size) { return last = malloc(size); }

SITE static void hold_resized(void) {
  for (size_t held = 0; held < EACH; held += 2048) last = realloc(realloc(born(900), 910), 2048);
}

SITE static void hold_after_refusal(void) {
  const volatile size_t absurd = SIZE_MAX / 2;
  EXPECT(realloc(born(EACH), absurd) == NULL);
}

SITE static void* hold_in_short_thread(void* unused) {
  for (int i = 0; i < 8; i++) last = malloc(1024);
  return unused;
}

SITE static void* churn(void* unused) {
  void* blocks[500];
  for (int round = 0; round < 20; round++) {
    for (size_t i = 0; i < 500; i++) blocks[i] = malloc(i % 100 == 0 ? 300000 : 1 + (i * 7));
    for (size_t i = 0; i < 500; i++) i % 2 == 0 ? free(blocks[i]) : dallocx(blocks[i], 0);
  }
  return unused;
}

static void in_threads(void* (*work)(void*), int batches) {
  for (int batch = 0; batch < batches; batch++) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) EXPECT(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  }
}

static int dump(const char* path) {
  return mallctl("prof.dump", NULL, NULL, path ? &path : NULL, path ? sizeof path : 0);
}

int main(int argc, char** argv) {
  EXPECT(argc >= 2);
#define IS(name) (strcmp(argv[1], name) == 0)
  if (IS("everything")) {
    hold_small(3 * EACH);
    hold_zeroed();
    in_threads(churn, 1);
    hold_aligned();
    hold_large();
    hold_resized();
    hold_after_refusal();
  }
  if (IS("threads")) in_threads(hold_in_short_thread, 3 * EACH / (4 * 8 * 1024));
  if (IS("grow")) hold_small(EACH);
  if (IS("peak")) {
    free(born(EACH));
    hold_small(2 * MIB);
  }
  if (IS("dump")) {
    hold_small(2 * MIB);
    EXPECT(chdir("/") == 0);
    for (int i = 0; i < 20; i++) printf("%d\n", dump(argv[2]));
  }
  if (IS("fork")) {
    hold_small(2 * MIB);
    if (fork() == 0) born(MIB);
    wait(NULL);
  }
  if (IS("plugin")) {
    void* const plugin = dlopen(argv[2], RTLD_NOW);
    last = ((void* (*)(void))dlsym(plugin, "hold_in_plugin"))();
    EXPECT(dlclose(plugin) == 0);
  }
  return 0;
}
