/* usage: stale_in_kept_memory SIZE. Writes to a freed block after asking to keep all memory. */
#include <malloc.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  const size_t size = strtoul(argv[argc - 1], NULL, 10);
  mallopt(M_TRIM_THRESHOLD, -1);
  char* volatile stale = malloc(size);
  free(stale);
  free(malloc(size));
  stale[size / 2] = 1;
}
