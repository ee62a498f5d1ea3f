/* bugs BUG SITE [LIBRARY]: makes one mistake on an object from one kind of allocation site. */
#include <dlfcn.h>
#include <string.h>

#include "probe.h"

static const char* volatile kept;

NOINLINE void* xmalloc(size_t size) {
  void* block = malloc(size);
  REQUIRE(block != NULL);
  return block;
}

static NOINLINE char* make_victim(const char* site, size_t size, const char* library) {
  char* victim = NULL;
  if (strcmp(site, "wrapper") == 0) {
    victim = xmalloc(size); /* line: wrapper */
  } else if (strcmp(site, "realloc") == 0) {
    victim = realloc(xmalloc(size - 1), size);
  } else if (strcmp(site, "strdup") == 0) {
    victim = strdup("thirty-one letters and one zero");
  } else if (strcmp(site, "library") == 0) {
    void* (*make)(size_t) = (void* (*)(size_t))dlsym(dlopen(library, RTLD_NOW), "make_block");
    victim = make(size);
  } else {
    victim = malloc(size); /* line: direct */
  }
  REQUIRE(victim != NULL);
  return victim;
}

int main(int argc, char** argv) {
  char line[32] = "";
  REQUIRE(argc >= 3);
  const char* bug = strcmp(argv[1], "-") == 0 && scanf("%31s", line) == 1 ? line : argv[1];
  const char* site = argv[2];
  const size_t size = strncmp(bug, "padding", 7) == 0 ? 29 : 32;
  if (strcmp(site, "million") == 0) {
    for (int i = 0; i < 1000000; i++) kept = xmalloc(24);
  }
  char* bystander = xmalloc(48);

  char* volatile victim = NULL;
  for (int i = strcmp(site, "hot") == 0 ? 10000 : 1; i > 0; i--) {
    free(victim);
    victim = make_victim(site, size, argv[3]);
  }
  char* neighbour = malloc(32); /* line: neighbour */
  volatile char* bytes = victim;
#define IS(name) (strcmp(bug, name) == 0)
  if (IS("none")) printf("%d %d\n", is_guarded(victim, size), is_guarded(bystander, 48));
  if (IS("overflow-read") || IS("padding-read")) line[0] = bytes[size];
  if (IS("overflow-write") || IS("padding-write")) bytes[size] = 0;
  if (IS("underflow-read")) line[0] = bytes[-1];
  if (IS("underflow-write")) bytes[-1] = 0;
  if (IS("padding-needs-alignment") && (size_t)victim % 16 != 0) abort();
  if (IS("jump")) bytes[60000] = 0;
  /* The two programs of Listing 1 in the QuickSafe paper. */
  if (IS("near-neighbour")) bytes[40] = 0;
  free(neighbour);
  if (IS("freed-neighbour")) bytes[50] = 0;
  free(victim);
  if (IS("use-after-free")) line[0] = bytes[0];
  if (IS("double-free")) free(victim);
  free(bystander);
  return 0;
}
