/* pause MEBIBYTES: the longest that a free and a malloc take together, while most of a heap of that
 * size is replaced. Its objects have a pointer in each cache line, which a sweep looks up. */
#include <malloc.h>

#include "probe.h"

enum { kLeastWords = 8, kMoreWords = 496, kMeanBytes = 2048, kWordsPerPointer = 8 };

static void* make_object(uint64_t* random) {
  const size_t words = kLeastWords + random_below(random, kMoreWords);
  return allocate(words * sizeof(void*));
}

static void fill(void** object) {
  const size_t words = malloc_usable_size(object) / sizeof *object;
  for (size_t i = 0; i < words; i += kWordsPerPointer) object[i] = object;
}

int main(int argc, char** argv) {
  require(argc == 2, "usage: pause MEBIBYTES");
  const size_t count = (parse_count(argv[1]) << 20) / kMeanBytes;
  void** objects = (void**)map_table(count * sizeof(void*));
  uint64_t random = 1;
  for (size_t i = 0; i < count; i++) fill((void**)(objects[i] = make_object(&random)));
  double longest = 0;
  for (size_t step = 0; step < count * 3 / 4; step++) {
    const size_t index = random_below(&random, count);
    const double start = now();
    free(objects[index]);
    objects[index] = make_object(&random);
    const double took = now() - start;
    if (took > longest) longest = took;
    fill((void**)objects[index]);
  }
  print_figure("longest", longest);
  return 0;
}
