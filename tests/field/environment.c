/* Prints whether it is privileged, and then the environment that a helper would get. */
#include <stdio.h>
#include <sys/auxv.h>

extern char** environ;

int main(void) {
  printf("%lu\n", getauxval(AT_SECURE));
  for (char** entry = environ; *entry != NULL; entry++) puts(*entry);
  return 0;
}
