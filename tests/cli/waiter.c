/* Prints a line once it has started, and ends when it gets one. */
#include <stdio.h>

void CALLS(void* block);

int main(void) {
#ifdef CALLS
  CALLS(NULL);
#endif
  (void)puts("");
  (void)fflush(stdout);
  (void)getchar();
  return 0;
}
