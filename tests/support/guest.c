/* Process 1 of the virtual machine that kernel.py boots. It mounts what /mounts lists, then runs
 * one job for each line on the console.
 *
 * The line names a folder. In it, `command` holds the working directory, the arguments, a lone
 * \1 and the environment, each ended by a zero byte, and the files 0, 1 and 2 are the streams.
 * The answer is the line "done STATUS". */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void load_modules_and_mount(void) {
  glob_t modules = {0};
  glob("/*.ko", 0, NULL, &modules);
  for (size_t i = 0; i < modules.gl_pathc; i++)
    if (syscall(SYS_finit_module, open(modules.gl_pathv[i], O_RDONLY | O_CLOEXEC), "", 0))
      err(1, "%s", modules.gl_pathv[i]);
  FILE* table = fopen("/mounts", "re");
  char source[32], type[32], options[256], place[4096];
  while (fscanf(table, "%31s %31s %255s %4095[^\n]", source, type, options, place) == 4)
    if (mount(source, place, type, 0, options)) err(1, "mount %s", place);
}

static void become_job(const char* folder) {
  static char* words[4096];
  char** environment = NULL;
  FILE* command = chdir(folder) ? NULL : fopen("command", "re");
  if (!command) err(127, "%s", folder);
  for (size_t i = 0, size = 0; i < 4095; i++, size = 0) {
    int ended = getdelim(&words[i], &size, 0, command) < 0;
    if (!ended && strcmp(words[i], "\1") != 0) continue;
    words[i] = NULL;
    if (ended) break;
    environment = &words[i + 1];
  }
  for (int stream = 0; stream < 3; stream++) {
    close(stream);
    open((char[]){'0' + stream, 0}, stream ? O_WRONLY | O_APPEND : O_RDONLY);
  }
  setsid();
  if (chdir(words[0]) == 0) execve(words[1], &words[1], environment);
  err(127, "%s", words[1]);
}

int main(void) {
  load_modules_and_mount();
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, RLIM_INFINITY});
  char folder[4096];
  for (int status = 0; printf("\ndone %d\n", status) && scanf(" %4095[^\n]", folder) == 1;) {
    pid_t job = fork();
    if (job == 0) become_job(folder);
    while (wait(&status) != job) continue;
    kill(-1, SIGKILL);
  }
  return 1;
}
