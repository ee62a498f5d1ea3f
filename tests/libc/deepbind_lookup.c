/* Prints how many KiB of libc's read-only pages are private before and after the lookup that its
 * argument names, which must lead to our malloc. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "expect.h"

/* The symbols are in the mappings ahead of libc's code, which must all be read-only. */
static void print_private_size(void) {
  FILE* const maps = fopen("/proc/self/smaps", "r");
  char line[512];
  int in_libc = 0, total = 0;
  for (int size = 0; fgets(line, sizeof line, maps) && !(in_libc && strstr(line, " r-xp "));) {
    if (strstr(line, "/libc.so") || strstr(line, "/libc-")) in_libc = 1;
    EXPECT(!in_libc || !strstr(line, " rw-p "));
    if (in_libc && sscanf(line, "Anonymous: %d", &size) == 1) total += size;
  }
  printf("%d\n", total);
}

static void refuse_mprotect(void) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
}

static void* by_handle(void* unused) {
  EXPECT(dlsym(dlopen("libc.so.6", RTLD_NOW), "malloc") == malloc);
  return unused;
}

/* A child of fork has the loader's lock as another thread left it. */
static int fork_and_confine(struct dl_phdr_info* file, size_t size, void* unused) {
  (void)file, (void)size, (void)unused;
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    refuse_mprotect();
    _exit(0);
  }
  int status = 0;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
  return 1;
}

int main(int argc, char** argv) {
#define IS(name) (argc == 2 && strcmp(argv[1], name) == 0)
  print_private_size();
  if (IS("sandboxed")) refuse_mprotect();
  if (IS("forked")) dl_iterate_phdr(fork_and_confine, NULL);
  if (IS("handle") || IS("sandboxed") || IS("forked")) by_handle(NULL);
  /* What follows the program is this library, unless the loader takes that for the caller. */
  if (IS("next")) EXPECT(dlsym(RTLD_NEXT, "sticky_version") != NULL);
  if (IS("version")) EXPECT(dlvsym(RTLD_DEFAULT, "malloc", "GLIBC_2.2.5") == malloc);
  if (IS("namespace")) EXPECT(dlmopen(LM_ID_BASE, "libc.so.6", RTLD_NOW | RTLD_DEEPBIND));
  if (IS("threads")) {
    pthread_t threads[8];
    for (int i = 0; i < 8; i++) EXPECT(pthread_create(&threads[i], NULL, by_handle, NULL) == 0);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
  }
  print_private_size();
  return 0;
}
