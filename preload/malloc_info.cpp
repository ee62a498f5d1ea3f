// malloc_info, with the elements of glibc's that have a meaning here.
#include <cerrno>
#include <cstdio>

#include "define.h"
#include "next.h"
#include "runtime/base_heap.h"

STICKY_DEFINE(int, malloc_info, int options, FILE* stream) {
  STICKY_PASS_ON(sticky_malloc_info, "malloc_info", options, stream);
  // glibc returns the code, and its manual promises errno.
  if (options != 0) return errno = EINVAL;
  // The figures are taken first, since writing may allocate.
  const sticky::heap::Statistics total = sticky::runtime::statistics_of_all_heaps();
  const size_t held = total.active_bytes + total.spare_bytes;
  const int written = fprintf(stream,
                              "<malloc version=\"1\">\n"
                              "<total type=\"rest\" count=\"0\" size=\"%zu\"/>\n"
                              "<total type=\"mmap\" count=\"%zu\" size=\"%zu\"/>\n"
                              "<system type=\"current\" size=\"%zu\"/>\n"
                              "<aspace type=\"total\" size=\"%zu\"/>\n"
                              "</malloc>\n",
                              held - total.allocated_bytes, total.large_objects, total.large_bytes,
                              held - total.large_bytes, total.mapped_bytes);
  return written < 0 ? -1 : 0;
}
