/* Stands in for the handlers that Android's loader installs before anything else runs. As they do,
 * it records the crash, then restores the default action and sends the signal again. */
#include <signal.h>
#include <stdio.h>

static void write_tombstone(int number, siginfo_t* info, void* context) {
  if (info->si_signo == number && context != NULL) dprintf(2, "tombstone for %d\n", number);
  signal(number, SIG_DFL);
  raise(number);
}

__attribute__((constructor)) static void install(void) {
  struct sigaction action = {.sa_sigaction = write_tombstone, .sa_flags = SA_SIGINFO};
  sigfillset(&action.sa_mask);
  sigaction(SIGABRT, &action, NULL);
  sigaction(SIGSEGV, &action, NULL);
}
