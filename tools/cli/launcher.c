/* bin/stickymalloc, which hands over to Python. It holds only paths relative to itself, so that the
 * tree can be moved.
 *
 * Python changes signal actions and the environment before its first line of code runs. So for
 * `run` it works in a child and only makes a plan, and this process, which is as the caller left
 * it, executes the program. That is a single exec, as gdb's exec-wrapper needs. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

/* Meson gives these. The linters read the file without it. */
#ifndef STICKY_PYTHON
#define STICKY_PYTHON "/usr/bin/python3"
#define STICKY_START "../share/stickymalloc/python/start.py"
#define STICKY_LIBDIR "../lib"
#endif

/* The plan's entries, each ended by a zero byte, as commands/run.py writes them. */
enum { kPreload, kOptions, kPath, kShownPath, kWordCount, kShell, kEntries };

static _Noreturn void fail(const char* what) {
  (void)fprintf(stderr, "stickymalloc: error: %s: %s\n", what, strerror(errno));
  _exit(1);
}

static int is_ignored(int number) {
  struct sigaction action;
  return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* start.py takes the first arguments. `plan` is the descriptor to write the plan to. */
static _Noreturn void become_python(int count, char** words, int plan) {
  char* const self = realpath((const char*)getauxval(AT_EXECFN), NULL);
  if (self == NULL) fail("cannot find the command's own file");
  const char* const here = dirname(strdupa(self));
  enum { kFront = 7 };
  char** const all = (char**)calloc(kFront + count + 1, sizeof *all);
  if (all == NULL || asprintf(&all[2], "%s/%s", here, STICKY_START) < 0 ||
      asprintf(&all[3], "%s/%s", here, STICKY_LIBDIR) < 0 ||
      asprintf(&all[5], "%d,%d,%d", plan, is_ignored(SIGPIPE), is_ignored(SIGXFSZ)) < 0) {
    fail("cannot start");
  }
  all[0] = STICKY_PYTHON;
  /* -I and -S: the PYTHON* variables are meant for the program that is run. -B: write nothing. */
  all[1] = "-IBS";
  all[4] = STICKY_VERSION;
  all[6] = self;
  for (int i = 1; i < count; i++) all[kFront + i - 1] = words[i];
  execv(all[0], all);
  fail(STICKY_PYTHON);
}

/* If Python makes none, as for a mistake or --help, this process ends as Python did. */
static void get_plan(int count, char** words, char* plan[kEntries]) {
  sigset_t pending;
  sigpending(&pending);
  void (*const callers_action)(int) = is_ignored(SIGCHLD) ? signal(SIGCHLD, SIG_DFL) : SIG_DFL;
  int ends[2];
  const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) fail("cannot start Python");
  if (child == 0) {
    const int writer = fcntl(ends[1], F_DUPFD, STDERR_FILENO + 1);
    close(STDIN_FILENO); /* Python refuses some kinds of file there */
    become_python(count, words, writer);
  }
  close(ends[1]);
  FILE* const answer = fdopen(ends[0], "r");
  if (answer == NULL) fail("cannot start Python");
  int entries = 0;
  for (size_t size = 0; entries < kEntries && getdelim(&plan[entries], &size, 0, answer) > 0;) {
    entries++;
    size = 0;
  }
  (void)fclose(answer);
  int status = 0;
  if (waitpid(child, &status, 0) < 0) fail("cannot wait for Python");
  if (entries < kEntries) _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  /* Either action also discards our child's SIGCHLD, if the caller has blocked that. */
  if (callers_action == SIG_IGN || !sigismember(&pending, SIGCHLD))
    (void)signal(SIGCHLD, callers_action);
}

int main(int count, char** words) {
  if (count < 2 || strcmp(words[1], "run") != 0) become_python(count, words, -1);
  char* plan[kEntries] = {0};
  get_plan(count, words, plan);
  if (setenv("LD_PRELOAD", plan[kPreload], 1) != 0 ||
      (plan[kOptions][0] != '\0' && setenv("STICKYMALLOC_OPTIONS", plan[kOptions], 1) != 0)) {
    fail("cannot set the environment");
  }
  char** const program = words + count - strtol(plan[kWordCount], NULL, 10);
  execv(plan[kPath], program);
  if (errno == ENOEXEC && plan[kShell][0] != '\0') {
    program[-1] = "sh";
    program[0] = plan[kPath];
    execv(plan[kShell], program - 1);
  }
  const int is_missing = errno == ENOENT;
  (void)fprintf(stderr, "stickymalloc: error: cannot run %s: %s\n", plan[kShownPath],
                is_missing ? "its interpreter is missing" : strerror(errno));
  _exit(is_missing ? 127 : 126);
}
