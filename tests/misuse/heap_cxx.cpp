// Heap mistakes that need C++.  See common.h for the command line.
#include "common.h"

#include <new>

// Some compilers declare this only under -fsized-deallocation.
void operator delete(void*, std::size_t) noexcept;

static char* filled(void* p, size_t n) {
  memset(p, 's', n);
  return hide(p);
}

// Too large a size, as when the delete has the wrong type.
static void delete_wrong_size(size_t n, int bad) {
  char* p = filled(::operator new(n), n);
  before();
  ::operator delete(p, static_cast<size_t>(hide_int(bad ? (2 * n) + 64 : n)));
  after();
}

static void new_array_then_free(size_t n, int bad) {
  char* p = filled(new char[n], n);
  before();
  if (bad)
    free(p);
  else
    delete[] p;
  after();
}

static void malloc_then_delete(size_t n, int bad) {
  char* p = filled(allocate(n), n);
  before();
  if (bad)
    ::operator delete(p);  // unsized, so that only the mismatch is wrong
  else
    free(p);
  after();
}

static const kind kinds[] = {
    {"delete-wrong-size", delete_wrong_size},
    {"new-array-then-free", new_array_then_free},
    {"malloc-then-delete", malloc_then_delete},
};

int main(int argc, char** argv) { return run_kind(argc, argv, kinds, COUNT(kinds)); }
