/* Overwrites its environment, as servers that set their title do, and waits for its input to end.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(void) {
  extern char** environ;
  char* volatile block = malloc(32); /* THE SITE */
  for (char** entry = environ; *entry != NULL; entry++) memset(*entry, 0, strlen(*entry));
  return write(1, "x", 1) != 1 || read(0, block, 1) < 0;
}
