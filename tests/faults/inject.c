/* inject KERNEL FIRST PERIOD ERRNO PROGRAM...: makes mmap, mprotect, mremap and madvise fail, in
 * all threads and children of the program. The loader's calls are spared, and since the program
 * makes none of its own, the rest are the library's.
 *
 * They are counted from 1. Call FIRST fails (none if that is 0), and every PERIOD-th after it (none
 * if 0). KERNEL says what becomes of the advice for guard regions: "real" passes it on, "old"
 * refuses it and the other recent kinds, and "pretending" accepts it and does nothing. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kPopulateRead = 22, kGuardInstall = 102, kGuardRemove = 103, kSetupFailed = 125 };

struct plan {
  const char* kernel;
  long first, period, error;
  long calls;
};

static void require(bool condition, const char* what) {
  if (condition) return;
  (void)fprintf(stderr, "inject: %s: %s\n", what, strerror(errno));
  _exit(kSetupFailed);
}

/* The filter holds for this process too, so from here on nothing in it may allocate. */
static int intercept_calls(void) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mmap, 4, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mprotect, 3, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mremap, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_madvise, 1, 0),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
  };
  const struct sock_fprog filter = {sizeof code / sizeof code[0], code};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "prctl");
  const long listener =
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
  require(listener >= 0, "seccomp");
  return (int)listener;
}

static bool is_from_loader(const struct seccomp_notif* call) {
  static uintptr_t start;
  static uintptr_t end;
  if (start == 0) {
    static char maps[1 << 16];
    (void)snprintf(maps, sizeof maps, "/proc/%u/maps", call->pid);
    const int file = open(maps, O_RDONLY);
    require(file >= 0, maps);
    size_t length = 0;
    for (ssize_t got = 1; got > 0; length += got > 0 ? got : 0) {
      got = read(file, maps + length, sizeof maps - 1 - length);
    }
    close(file);
    maps[length] = '\0';
    for (char* line = strtok(maps, "\n"); line != NULL; line = strtok(NULL, "\n")) {
      if (!strstr(line, " r-xp ") || !strstr(line, "/ld-linux")) continue;
      start = strtoul(line, &line, 16);
      end = strtoul(line + 1, NULL, 16);
    }
  }
  return call->data.instruction_pointer >= start && call->data.instruction_pointer < end;
}

static const char* name_of(int number) {
  if (number == SYS_mmap) return "mmap";
  if (number == SYS_mprotect) return "mprotect";
  return number == SYS_mremap ? "mremap" : "madvise";
}

static struct seccomp_notif_resp decide(struct plan* plan, const struct seccomp_notif* call) {
  const struct seccomp_notif_resp go_on = {call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  if (is_from_loader(call)) return go_on;
  const __u64* arguments = call->data.args;
  const __u64 advice = call->data.nr == SYS_madvise ? arguments[2] : 0;
  if (strcmp(plan->kernel, "old") == 0 && advice >= kPopulateRead) {
    return (struct seccomp_notif_resp){call->id, .error = -EINVAL};
  }
  if (strcmp(plan->kernel, "pretending") == 0 &&
      (advice == kGuardInstall || advice == kGuardRemove)) {
    return (struct seccomp_notif_resp){call->id, .val = 0};
  }
  const long since = ++plan->calls - plan->first;
  if (plan->first == 0 || since < 0) return go_on;
  if (since > 0 && (plan->period == 0 || since % plan->period != 0)) return go_on;
  if (since == 0) {
    (void)fprintf(stderr, "inject: failing %s(%#llx, %llu, %llu)\n", name_of(call->data.nr),
                  arguments[0], arguments[1], arguments[2]);
  }
  return (struct seccomp_notif_resp){call->id, .error = (int)-plan->error};
}

int main(int argc, char** argv) {
  require(argc >= 6, "usage: inject KERNEL FIRST PERIOD ERRNO PROGRAM...");
  struct plan plan = {argv[1], strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10),
                      strtol(argv[4], NULL, 10), 0};
  const int listener = intercept_calls();
  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child == 0) require(execvp(argv[5], argv + 5) == 0, argv[5]);

  struct pollfd events[] = {{listener, POLLIN, 0},
                            {(int)syscall(SYS_pidfd_open, child, 0), POLLIN, 0}};
  require(events[1].fd >= 0, "pidfd_open");
  while (poll(events, 2, -1) > 0 && events[1].revents == 0) {
    struct seccomp_notif call = {0};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue; /* the caller is gone */
    const struct seccomp_notif_resp answer = decide(&plan, &call);
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
  int status = 0;
  require(waitpid(child, &status, 0) == child, "waitpid");
  (void)fprintf(stderr, "inject: %ld calls\n", plan.calls);
  _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}
