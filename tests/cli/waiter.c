/* Prints a line once it has started, and ends when it gets one. */
#include <stdio.h>

int main(void) {
  (void)puts("");
  (void)fflush(stdout);
  (void)getchar();
  return 0;
}
