/* What real programs do to the process, and what they count on in libc. */
#define _GNU_SOURCE
#include <setjmp.h>
#include <sys/auxv.h>

#include "compat/common.h"

extern char** environ;
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);
void* __libc_valloc(size_t);
void* __libc_pvalloc(size_t);
void __libc_free(void*);

static sigjmp_buf recovery;
static void recover(int unused) {
  (void)unused;
  siglongjmp(recovery, 1);
}

static void handler_survives(void (*overwrite)(void)) {
  signal(SIGSEGV, recover);
  overwrite();
  struct sigaction found;
  CHECK(sigaction(SIGSEGV, NULL, &found) == 0 && found.sa_handler == recover);
  if (!sigsetjmp(recovery, 1)) *(volatile char*)opaque(16) = 1;
  pthread_join(start_thread(churn_thread, NULL), NULL);
  pid_t child = must_fork();
  alloc_churn(1, 2000);
  if (child == 0) _exit(0);
  reap(child);
}

/* As Go's runtime does. */
static void overwrite_random_bytes(void) { memset((void*)getauxval(AT_RANDOM), 0x33, 16); }
static void random_bytes_rewritten(void) { handler_survives(overwrite_random_bytes); }

/* As a server does to set its title. */
static void overwrite_strings(void) {
  for (char** word = saved_argv; *word; word++) memset(*word, 'x', strlen(*word));
  for (char** word = environ; *word; word++) memset(*word, 'x', strlen(*word));
  clearenv();
}
static void environment_rewritten(void) { handler_survives(overwrite_strings); }

static void* print_with_cancel_pending(void* returned) {
  pthread_cancel(pthread_self());
  malloc_stats();
  malloc_trim(0);
  alloc_churn(2, 2000);
  *(int*)returned = 1;
  pthread_testcancel();
  return NULL;
}

static void no_cancellation_point(void) {
  int returned = 0;
  void* result;
  pthread_join(start_thread(print_with_cancel_pending, &returned), &result);
  CHECK(returned && result == PTHREAD_CANCELED);
}

static void second_names_share_the_heap(void) {
  void* (*looked_up)(size_t) = dlsym(dlopen("libc.so.6", RTLD_NOW), "__libc_malloc");
  for (size_t size = 1; size < 5 * MB; size *= 9) {
    void* blocks[] = {__libc_malloc(size),
                      __libc_calloc(size, 1),
                      __libc_memalign(256, size),
                      __libc_valloc(size),
                      __libc_pvalloc(size),
                      looked_up(size),
                      __libc_realloc(malloc(1), size)};
    for (size_t i = 0; i < COUNT(blocks); i++) {
      CHECK(malloc_usable_size(blocks[i]) >= size);
      free(realloc(memset(blocks[i], 1, size), 2 * size));
    }
    __libc_free(malloc(size));
  }
}

/* glibc refuses these from 2.38 on, which is also when strlcpy came. */
static void odd_alignment_as_in_libc(void) {
  for (size_t alignment = 0; alignment < 100; alignment += 24) {
    errno = 0;
    void* block = aligned_alloc(opaque(alignment), 96);
    CHECK(libc_has("strlcpy") ? !block && errno == EINVAL : block != NULL);
    free(block);
  }
}

MAIN(CASE(random_bytes_rewritten), CASE(environment_rewritten), CASE(no_cancellation_point),
     CASE(second_names_share_the_heap), CASE(odd_alignment_as_in_libc))
