// Reads lines of KIND ENTRY SIZE NUMBER. For each, a child makes one mistake on an object of SIZE
// bytes that comes from ENTRY, having printed its address. The parent then prints how it ended.
#include <new>

#include "compat/common.h"

extern "C" __attribute__((weak)) void free_sized(void*, size_t);
extern "C" __attribute__((weak)) void free_aligned_sized(void*, size_t, size_t);

namespace {

size_t size;
long number;

char* announced(void* p) {
  CHECK(p);
  char line[32];
  CHECK(write(1, line, snprintf(line, sizeof line, "%p\n", p)) > 0);
  return reinterpret_cast<char*>(opaque(reinterpret_cast<size_t>(p)));
}

constexpr std::align_val_t kWide{64};

// Each way to make an object, and the way to end it that goes with that.
struct Entry {
  const char* name;
  void* (*make)();
  void (*end)(void*) = free;
};
constexpr Entry kEntries[] = {
    {"malloc", [] { return malloc(size); }},
    {"calloc", [] { return calloc(size, 1); }},
    {"grown", [] { return realloc(malloc(size - size / 16), size); }},
    {"shrunk", [] { return realloc(malloc(size + size / 16 + 1), size); }},
    {"moved", [] { return realloc(malloc(1), size); }},
    {"aligned", [] { return memalign(256, size); }},
    {"page_aligned", [] { return valloc(size); }},
    {"sized", [] { return malloc(size); }, [](void* p) { free_sized(p, size); }},
    {"new", [] { return operator new(size); }, [](void* p) { operator delete(p); }},
    {"new_array", [] { return operator new[](size); }, [](void* p) { operator delete[](p); }},
    {"new_sized", [] { return operator new(size); }, [](void* p) { operator delete(p, size); }},
    {"new_aligned", [] { return operator new(size, kWide); },
     [](void* p) { operator delete(p, kWide); }},
};
const Entry* entry;

char* filled() { return static_cast<char*>(memset(entry->make(), 2, size)); }

// With live neighbours, so that a report has other objects to blame, and after a free, so that the
// calls take their shortest paths.
char* object() {
  char* p = nullptr;
  entry->end(filled());
  for (int i = 0; i < 7; i++) p = (i == 3 ? announced(filled()) : (filled(), p));
  return p;
}

char* freed_object() {
  char* p = object();
  entry->end(p);
  return p;
}

// No guard byte is zero, so this always changes one.
void scribble(char* p) { *static_cast<volatile char*>(p) = 0; }

char* overflowed(char* p) {
  scribble(p + size + number);
  return p;
}

void* free_in_thread(void* p) {
  entry->end(p);
  return nullptr;
}

void free_elsewhere(char* p) { pthread_join(start_thread(free_in_thread, p), nullptr); }

void no_mistake() { entry->end(object()); }
void overflow() { entry->end(overflowed(object())); }
void overflow_then_grow() { opaque(realloc(overflowed(object()), size + 1) != nullptr); }
void overflow_then_move() { opaque(realloc(overflowed(object()), 3 * size + 99) != nullptr); }
void overflow_freed_elsewhere() { free_elsewhere(overflowed(object())); }

void underflow() {
  char* p = object();
  scribble(p - 1 - number);
  entry->end(p);
}

void underflow_first() {
  char* p = announced(entry->make());
  scribble(p - 1);
  entry->end(p);
}

// Under `strict` a slot comes back only once later frees have pushed it out of the quarantine.
void write_then_reuse() {
  scribble(freed_object() + number);
  for (size_t freed = 0; freed < 2 * MB; freed += size + 8) entry->end(entry->make());
  for (size_t held = 0; held < 2 * MB; held += size + 8) opaque(entry->make() != nullptr);
}

// Its slab is empty by then, and goes.
void write_then_trim() {
  char* p = announced(filled());
  entry->end(p);
  scribble(p + number);
  malloc_trim(0);
}

void write_then_exit() {
  scribble(freed_object() + number);
  exit(0);
}

void overflow_then_exit() {
  overflowed(object());
  exit(0);
}

void underflow_then_exit() {
  scribble(object() - 1 - number);
  exit(0);
}

void double_free() { entry->end(freed_object()); }
void double_free_elsewhere() { free_elsewhere(freed_object()); }
void realloc_freed() { opaque(realloc(freed_object(), size + 1) != nullptr); }

void double_free_after_thread() {
  char* p = object();
  free_elsewhere(p);
  entry->end(p);
}

void double_free_delayed() {
  char* p = object();
  void* others[100];
  for (void*& other : others) other = entry->make();
  entry->end(p);
  for (void* other : others) entry->end(other);
  entry->end(p);
}

void free_inside() { entry->end(object() + number); }
void realloc_inside() { opaque(realloc(object() + number, size + 1) != nullptr); }

void free_stack() {
  alignas(16) char local[64] = {};
  free(announced(local + 16));
}

void free_global() {
  alignas(16) static char global[64];
  free(announced(global + 16));
}

void free_mapping() {
  free(announced(mmap(nullptr, MB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}

void free_wild() { free(announced(reinterpret_cast<void*>(number))); }

void delete_sized() { operator delete(announced(operator new(size)), size + number); }
void delete_array_sized() { operator delete[](announced(operator new[](size)), size + number); }
void delete_aligned_sized() {
  operator delete(announced(operator new(size, kWide)), size + number, kWide);
}
void c_free_sized() { free_sized(object(), size + number); }
void c_free_aligned_sized() {
  free_aligned_sized(announced(aligned_alloc(64, size)), 64, size + number);
}

void new_free() { free(announced(operator new(size))); }
void new_array_free() { free(announced(operator new[](size))); }
void new_realloc() { free(realloc(announced(operator new(size)), size + 1)); }
void aligned_new_free() { free(announced(operator new(size, kWide))); }
void malloc_delete() { operator delete(object()); }
void malloc_delete_array() { operator delete[](object()); }
void new_delete_array() { operator delete[](announced(operator new(size))); }
void new_array_delete() { operator delete(announced(operator new[](size))); }

constexpr test_case kKinds[] = {CASE(no_mistake),
                                CASE(overflow),
                                CASE(overflow_then_exit),
                                CASE(underflow_then_exit),
                                CASE(write_then_exit),
                                CASE(overflow_then_grow),
                                CASE(overflow_then_move),
                                CASE(overflow_freed_elsewhere),
                                CASE(underflow),
                                CASE(underflow_first),
                                CASE(write_then_reuse),
                                CASE(write_then_trim),
                                CASE(double_free),
                                CASE(double_free_elsewhere),
                                CASE(realloc_freed),
                                CASE(double_free_after_thread),
                                CASE(double_free_delayed),
                                CASE(free_inside),
                                CASE(realloc_inside),
                                CASE(free_stack),
                                CASE(free_global),
                                CASE(free_mapping),
                                CASE(free_wild),
                                CASE(delete_sized),
                                CASE(delete_array_sized),
                                CASE(delete_aligned_sized),
                                CASE(c_free_sized),
                                CASE(c_free_aligned_sized),
                                CASE(new_free),
                                CASE(new_array_free),
                                CASE(new_realloc),
                                CASE(aligned_new_free),
                                CASE(malloc_delete),
                                CASE(malloc_delete_array),
                                CASE(new_delete_array),
                                CASE(new_array_delete)};

template <typename Item, size_t N>
const Item& named(const Item (&items)[N], const char* name) {
  for (const Item& item : items) {
    if (strcmp(item.name, name) == 0) return item;
  }
  fail(__FILE_NAME__, __LINE__, "there is no %s", name);
}

}  // namespace

int main() {
  // All of it first, since a child's exit would move a shared position.
  static char input[1 << 20];
  CHECK(setvbuf(stdin, nullptr, _IONBF, 0) == 0);  // its buffer would share a slab with the objects
  CHECK(fread(input, 1, sizeof input - 1, stdin) > 0 && dup2(1, 2) == 2);
  char kind[40];
  char entry_name[40];
  for (char* line = strtok(input, "\n"); line != nullptr; line = strtok(nullptr, "\n")) {
    CHECK(sscanf(line, "%39s %39s %zu %ld", kind, entry_name, &size, &number) == 4);
    entry = &named(kEntries, entry_name);
    const pid_t pid = must_fork();
    if (pid == 0) {
      named(kKinds, kind).run();
      _exit(0);
    }
    const int status = wait_status(pid);
    dprintf(1, "ended: %d\n", WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
  }
}
