/* long_text heap|static: prints a long string there, many times. */
#include <stdlib.h>
#include <string.h>

#include "expect.h"

enum { LENGTH = 100000 };

int main(int argc, char** argv) {
  static char fixed[LENGTH + 3];
  EXPECT(argc == 2);
  char* const text = memset(calloc(1, LENGTH + 1), 'x', LENGTH);
  char* const to = strcmp(argv[1], "heap") == 0 ? malloc(sizeof fixed) : fixed;
  for (int i = 0; i < 200; i++) EXPECT(sprintf(to, "%s:%d", text, 7) == LENGTH + 2);
  return 0;
}
