/* Uses the heap in a thread and in a child. With an argument, it also overflows a block. */
#include "compat/common.h"

static void* work(void* unused) {
  free(reallocarray(strdup("text"), 10, 10));
  alloc_churn(1, 200);
  return unused;
}

int main(int argc, char** argv) {
  (void)argv;
  pid_t child = must_fork();
  work(NULL);
  if (child == 0) _exit(0);
  reap(child);
  pthread_join(start_thread(work, NULL), NULL);
  volatile char* block = malloc(10);
  block[8 + argc] = 1;
  free((void*)block);
  return 0;
}
