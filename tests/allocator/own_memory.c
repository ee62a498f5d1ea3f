/* The allocator's own data is out of a stray pointer's reach. */
#include "support/child.h"

struct mapping {
  char *start, *end;
  char access[5];
  int anonymous;
};
struct layout {
  struct mapping all[4096];
  size_t count;
};

static void add_mapping(const char* line, void* list) {
  struct layout* layout = list;
  struct mapping* m = &layout->all[layout->count++];
  char name[2];
  CHECK(layout->count < COUNT(layout->all));
  m->anonymous = sscanf(line, "%p-%p %4s %*s %*s %*s %1s", (void**)&m->start, (void**)&m->end,
                        m->access, name) == 3;
  /* Advice on huge pages cuts one of the heap's mappings into pieces. */
  if (layout->count > 1 && m->anonymous && m[-1].anonymous && m[-1].end == m->start &&
      strcmp(m[-1].access, m->access) == 0) {
    m[-1].end = m->end;
    layout->count--;
  }
}

static struct layout at_load, now;
static void note_layout(void) { each_mapping(add_mapping, &at_load); }
__attribute__((section(".preinit_array"), used)) static void (*early)(void) = note_layout;

static int is_the_loaders(const struct mapping* m) {
  for (size_t i = 0; i < at_load.count; i++)
    if (m->start < at_load.all[i].end && at_load.all[i].start < m->end) return 1;
  return 0;
}

static int holds_objects(const struct mapping* m, void** chain) {
  for (; chain; chain = *chain)
    if ((char*)chain >= m->start && (char*)chain < m->end) return 1;
  return 0;
}

static void metadata_lies_between_guard_pages(void) {
  void** held = alloc_bulk(24 * MB);
  each_mapping(add_mapping, &now);
  int seen = 0;
  for (struct mapping* m = now.all + 1; m + 1 < now.all + now.count; m++) {
    if (!m->anonymous || m->access[1] != 'w' || is_the_loaders(m) || holds_objects(m, held))
      continue;
    /* A guard is a mapping with no access, or a guard region inside this one. */
    int before = m[-1].end == m->start && m[-1].access[0] == '-';
    int after = m[1].start == m->end && m[1].access[0] == '-';
    CHECKF(before || death_of(read_byte, m->start), "no guard before %p", m->start);
    CHECKF(after || death_of(read_byte, m->end - 1), "no guard after %p", m->start);
    seen++;
  }
  CHECKF(seen > 0, "no metadata was found apart from the objects");
}

/* ROOTS lists offsets in the library. */
static void roots_are_read_only(void) {
  Dl_info library;
  free(malloc(1));
  CHECK(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &library));
  char* rest = getenv("ROOTS");
  do {
    size_t offset = strtoul(rest, &rest, 16);
    char* root = (char*)library.dli_fbase + offset;
    CHECK(death_of(read_byte, root) == 0);
    CHECKF(death_of(write_byte, root) == SIGSEGV, "the root at %zx can be written", offset);
    printf("%s\n", mprotect(root - offset % PAGE, PAGE, PROT_READ) == 0 ? "open" : "final");
  } while (*rest);
}

static void show_whether_mseal_works(void) {
  enum { SYS_MSEAL = 462 };
  void* page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  printf("%s\n", syscall(SYS_MSEAL, page, PAGE, 0) == 0 ? "final" : "open");
}

/* An object's address, its guard, and its distance to the nearest metadata. */
static void show_secrets(void) {
  void** p = malloc(8);
  size_t distance = SIZE_MAX;
  each_mapping(add_mapping, &now);
  for (struct mapping* m = now.all; m < now.all + now.count; m++) {
    if (!m->anonymous || m->access[1] != 'w' || is_the_loaders(m) || holds_objects(m, p)) continue;
    size_t to_this = (size_t)labs(m->start - (char*)p);
    distance = to_this < distance ? to_this : distance;
  }
  printf("%p %p %zu\n", (void*)p, ((void* volatile*)p)[1], distance);
}

MAIN(CASE(metadata_lies_between_guard_pages), CASE(roots_are_read_only),
     CASE(show_whether_mseal_works), CASE(show_secrets))
