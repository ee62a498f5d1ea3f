/* A program attaches something to the pages of a large block, and frees it as it is. No later
 * object may inherit that. The variable WHEN names the circumstances; see `try_state`. */
#include "pages/pages.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

enum { kGuardInstall = 102, kLaterBlocks = 40, kFileByte = 'f' };

typedef void attach_fn(struct range pages);

static int file = -1;
static size_t file_size;

static char* grown(size_t size) { return realloc(realloc(malloc(size / 3), size / 2), size); }
static char* shrunk(size_t size) { return realloc(malloc(2 * size), size); }
static char* plain(size_t size) { return malloc(size); }
static char* zeroed(size_t size) { return calloc(size, 1); }
static char* on_a_page(size_t size) { return valloc(size); }
static char* on_a_huge_page(size_t size) { return memalign(2 * MB, size); }

static const struct shape {
  char* (*make)(size_t);
  size_t size;
} kShapes[] = {{plain, MB},          {zeroed, 300001},      {grown, 1500 * KB},
               {shrunk, 700 * KB},   {on_a_page, 128 * KB}, {on_a_page, 200 * KB},
               {on_a_huge_page, MB}, {plain, 5 * MB}};

/* No mapping of the process may have one of the flags that the cases cause. */
static void check_mappings(size_t size) {
  static const char* const kFlags[] = {" wf", " dc", " dd", " lo", " um", " uw", " rr"};
  static char text[4 * MB];
  size_t length = 0;
  const int smaps = open("/proc/self/smaps", O_RDONLY);
  for (ssize_t got; (got = read(smaps, text + length, sizeof text - 1 - length)) > 0;)
    length += got;
  close(smaps);
  text[length] = '\0';
  CHECKF(!strstr(text, "memfd:data"), "the file in a freed block of %zu bytes stays mapped", size);
  for (char* line = strtok(text, "\n"); line != NULL; line = strtok(NULL, "\n")) {
    if (strncmp(line, "VmFlags: rd wr", 14) != 0) continue;
    /* The aliased heap keeps its views out of children and of core dumps by itself. */
    const bool aliased = has_option("mode=alias");
    for (size_t i = aliased ? 3 : 0; i < COUNT(kFlags); i++)
      CHECKF(!strstr(line, kFlags[i]), "%s, after a block of %zu bytes", line, size);
  }
}

static void check_file(void) {
  static char contents[5 * MB];
  if (file < 0) return;
  CHECK(pread(file, contents, file_size, 0) == (ssize_t)file_size);
  CHECKF(all_bytes(contents, kFileByte, file_size), "the heap or a later block wrote to the file");
  close(file);
  file = -1;
}

/* Some of the later blocks are held, and enough are freed for every address to return. */
static void use_later_blocks(struct shape shape) {
  char* held[3];
  for (size_t i = 0; i < kLaterBlocks + COUNT(held); i++) {
    volatile char* block = must_have(shape.make(shape.size));
    const char* pages = whole_pages_of((char*)block, shape.size).start;
    CHECK(block[shape.size / 2] == 0 && pages[0] == 0 && pages[PAGE] == 0);
    block[shape.size / 2] = block[0] = block[PAGE] = block[2 * PAGE] = 9;
    if (i < COUNT(held)) {
      held[i] = (char*)block;
    } else {
      free((char*)block);
    }
  }
  const pid_t child = must_fork();
  for (size_t i = 0; i < COUNT(held); i++) {
    CHECKF(held[i][shape.size / 2] == 9, "a later block of %zu bytes lost its data", shape.size);
  }
  if (child == 0) _exit(0);
  reap(child);
  for (size_t i = 0; i < COUNT(held); i++) free(held[i]);
}

static void try_shape(struct shape shape, attach_fn* attach) {
  char* block = memset(must_have(shape.make(shape.size)), 1, shape.size);
  attach(whole_pages_of(block, shape.size));
  free(block);
  use_later_blocks(shape);
  check_file();
  check_mappings(shape.size);
}

static void try_state(attach_fn* attach) {
  const char* when = getenv("WHEN");
  if (strcmp(when, "first") == 0) return try_shape(kShapes[0], attach);
  if (strcmp(when, "busy") == 0) {
    /* Each in a child, since no size is busy once a process has used userfaultfd. */
    for (size_t size = 320 * KB; size < 4 * MB; size *= 3) {
      const pid_t child = must_fork();
      if (child == 0) make_busy(size), try_shape((struct shape){plain, size}, attach), _exit(0);
      reap(child);
    }
    return;
  }
  fix_mmap_threshold();
  if (strcmp(when, "child") == 0) {
    free(alloc_filled(MB, 1));
    const pid_t child = must_fork();
    if (child != 0) return reap(child);
    try_shape(kShapes[0], attach);
    try_shape(kShapes[5], attach);
    _exit(0);
  }
  for (size_t i = 0; i < COUNT(kShapes); i++) try_shape(kShapes[i], attach);
}

#define STATE(name)                                    \
  static attach_fn attach_##name;                      \
  static void name(void) { try_state(attach_##name); } \
  static void attach_##name(struct range pages)

STATE(wiped_at_fork) { CHECK(madvise(pages.start, pages.size, MADV_WIPEONFORK) == 0); }

STATE(left_out_of_fork) { CHECK(madvise(pages.start, pages.size, MADV_DONTFORK) == 0); }

STATE(left_out_of_dumps) { CHECK(madvise(pages.start, PAGE, MADV_DONTDUMP) == 0); }

STATE(random_access) { CHECK(posix_madvise(pages.start, pages.size, POSIX_MADV_RANDOM) == 0); }

STATE(locked) { CHECK(mlock(pages.start, pages.size) == 0); }

STATE(locked_on_fault) { CHECK(mlock2(pages.start, pages.size / 2, MLOCK_ONFAULT) == 0); }

STATE(first_page_closed) { CHECK(mprotect(pages.start, PAGE, PROT_NONE) == 0); }

STATE(read_only) { CHECK(mprotect(pages.start, pages.size - PAGE, PROT_READ) == 0); }

/* Kernels before 6.13 have no such markers. */
STATE(guard_marker) {
  CHECK(madvise(pages.start + PAGE, PAGE, kGuardInstall) == 0 || errno == EINVAL);
}

static void map_file(struct range pages, int sharing, int protection) {
  file = memfd_create("data", 0);
  file_size = pages.size - PAGE;
  CHECK(write(file, memset(pages.start, kFileByte, file_size), file_size) == (ssize_t)file_size);
  CHECK(mmap(pages.start, file_size, protection, sharing | MAP_FIXED, file, 0) == pages.start);
}

STATE(shared_file) { map_file(pages, MAP_SHARED, PROT_READ | PROT_WRITE); }

STATE(private_file) { map_file(pages, MAP_PRIVATE, PROT_READ | PROT_WRITE); }

STATE(read_only_file) { map_file(pages, MAP_SHARED, PROT_READ); }

/* Nobody serves these faults, so whoever touches a missing page waits for ever. */
static void register_faults(struct range pages, uint64_t mode) {
  const int faults = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
  struct uffdio_api api = {.api = UFFD_API};
  struct uffdio_register request = {{(uintptr_t)pages.start, pages.size}, mode, 0};
  CHECKF(faults >= 0 && ioctl(faults, UFFDIO_API, &api) == 0, "no userfaultfd, errno %d", errno);
  CHECK(ioctl(faults, UFFDIO_REGISTER, &request) == 0);
  alarm(10);
}

STATE(filled_on_demand) {
  CHECK(madvise(pages.start, pages.size - PAGE, MADV_DONTNEED) == 0);
  register_faults((struct range){pages.start, pages.size - PAGE}, UFFDIO_REGISTER_MODE_MISSING);
}

/* Such a block is several mappings, and the kernel may move some of them and then give up. */
static void resize_in_pieces(attach_fn* attach) {
  static const size_t kSteps[][2] = {{MB, 16 * MB}, {400 * KB, 900 * KB}, {6 * MB, 3 * MB}};
  fix_mmap_threshold();
  for (size_t i = 0; i < COUNT(kSteps); i++) {
    const size_t from = kSteps[i][0], to = kSteps[i][1];
    char* block = alloc_filled(from, 5);
    attach(whole_pages_of(block + (from / 3), 68 * KB));
    block = must_have(realloc(block, to));
    CHECKF(all_bytes(block, 5, from < to ? from : to), "realloc from %zu to %zu", from, to);
    free(memset(block, 6, to));
    use_later_blocks((struct shape){plain, from});
    check_mappings(from);
  }
}

static void monitor(struct range pages) { register_faults(pages, UFFDIO_REGISTER_MODE_WP); }

static void realloc_of_a_monitored_block(void) { resize_in_pieces(monitor); }
static void realloc_of_a_locked_block(void) { resize_in_pieces(attach_locked); }
static void realloc_of_an_advised_block(void) { resize_in_pieces(attach_left_out_of_dumps); }

MAIN(CASE(wiped_at_fork), CASE(left_out_of_fork), CASE(left_out_of_dumps), CASE(random_access),
     CASE(locked), CASE(locked_on_fault), CASE(first_page_closed), CASE(read_only),
     CASE(guard_marker), CASE(shared_file), CASE(private_file), CASE(read_only_file),
     CASE(filled_on_demand), CASE(realloc_of_a_monitored_block), CASE(realloc_of_a_locked_block),
     CASE(realloc_of_an_advised_block))
