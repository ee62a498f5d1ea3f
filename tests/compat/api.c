/* The malloc interface as glibc provides it, and what programs do with heap blocks. */
#define _GNU_SOURCE

#include <wchar.h>

#include "common.h"

static const size_t sizes[] = {
    1,    8,    15,   16,   17,      24,          48,           100,      168,      256,
    1000, 4095, 4096, 4097, 16 * KB, 64 * KB + 1, 128 * KB - 8, 128 * KB, 300 * KB, 3 * MB + 5};

/* Every block is 16-byte aligned. Sizes under 16 come last: only there does C23 allow less. */
static void malloc_alignment(void) {
  for (size_t n = 2100; n > 0; n--) {
    char* p[6];
    for (int i = 0; i < 6; i++) {
      p[i] = i % 3 == 0 ? malloc(n) : i % 3 == 1 ? calloc(1, n) : realloc(NULL, n);
      CHECKF(p[i] && ALIGNED(p[i], 16), "a block of %zu bytes is not 16-byte aligned", n);
      memset(p[i], i, n);
    }
    for (int i = 0; i < 6; i++) {
      CHECK(all_bytes(p[i], i, n));
      free(p[i]);
    }
  }
}

static void zero_sizes(void) {
  void* p[] = {malloc(0),       malloc(0),           calloc(0, 8),
               calloc(8, 0),    realloc(NULL, 0),    reallocarray(NULL, 0, 16),
               memalign(64, 0), aligned_alloc(64, 0)};
  for (size_t i = 0; i < COUNT(p); i++) {
    CHECKF(p[i], "zero-size request %zu gave NULL", i);
    for (size_t j = 0; j < i; j++) CHECK(opaque((size_t)p[i]) != (size_t)p[j]);
    memcpy(p[i], "", opaque(0));
  }
  CHECK((p[0] = realloc(p[0], 40)));
  memset(p[0], 1, 40);
  for (size_t i = 0; i < COUNT(p); i++) free(p[i]);
  free(NULL);
  CHECK(malloc_usable_size(NULL) == 0);
  CHECKF(realloc(alloc_filled(100, 1), 0) == NULL,
         "realloc(p, 0) did not return NULL as glibc does");
}

/* Impossible and overflowing sizes give NULL and ENOMEM; free leaves errno alone. */
static void errno_and_overflow(void) {
  static const size_t huge[] = {SIZE_MAX,         SIZE_MAX - 15, SIZE_MAX - 4095,
                                SIZE_MAX / 2 + 1, SIZE_MAX / 2,  1ul << 60};
  static const size_t wrap[][2] = {
      {1ul << 32, 1ul << 32}, {SIZE_MAX / 2 + 2, 2}, {16, SIZE_MAX / 16 + 2}, {SIZE_MAX, SIZE_MAX}};
  const char* no_errno = NULL;
  char* keep = alloc_filled(100, 7);
  void* out;
#define REFUSED(call)                                                  \
  do {                                                                 \
    errno = 0;                                                         \
    CHECKF(opaque((size_t)(call)) == 0, #call " succeeded, i=%zu", i); \
    if (errno != ENOMEM && !no_errno) no_errno = #call;                \
  } while (0)
  for (size_t i = 0; i < COUNT(huge); i++) {
    size_t n = opaque(huge[i]);
    REFUSED(malloc(n));
    REFUSED(calloc(1, n));
    REFUSED(realloc(keep, n));
    REFUSED(memalign(4096, n));
    REFUSED(aligned_alloc(64, n & ~63ul));
    REFUSED(valloc(n));
    REFUSED(pvalloc(n));
    CHECK(posix_memalign(&out, MB, n) == ENOMEM);
  }
  for (size_t i = 0; i < COUNT(wrap); i++) {
    size_t a = opaque(wrap[i][0]), b = opaque(wrap[i][1]);
    REFUSED(calloc(a, b));
    REFUSED(reallocarray(keep, a, b));
  }
  CHECK(all_bytes(keep, 7, 100));
  free(keep);
  for (size_t i = 0; i < COUNT(sizes); i++) {
    char* p = alloc_filled(sizes[i], 1);
    errno = EDOM;
    free(p);
    CHECKF(errno == EDOM, "free of %zu bytes changed errno", sizes[i]);
  }
  CHECKF(!no_errno, "%s failed without setting ENOMEM", no_errno);
}

/* Recycled memory comes back zeroed, and a huge sparse table costs only what is touched. */
static void calloc_zeroes(void) {
  for (size_t i = 0; i < COUNT(sizes); i++)
    for (int round = 0; round < 3; round++) {
      char* p[64];
      size_t n = sizes[i], count = n > 64 * KB ? 3 : 64;
      for (size_t k = 0; k < count; k++) {
        CHECK((p[k] = calloc(n, 1)));
        CHECKF(all_bytes(p[k], 0, n), "calloc(%zu) is not zeroed", n);
        memset(p[k], 0xee, n);
      }
      for (size_t k = 0; k < count; k++) free(p[k]);
    }
  long before = footprint_kb();
  char* table = calloc(256, MB);
  CHECK(table);
  for (size_t at = 0; at < 256 * MB; at += 32 * MB) CHECK(table[at]++ == 0);
  long grown = footprint_kb() - before;
  CHECKF(grown < 64 * 1024, "a barely touched calloc of 256 MiB takes %ld MiB", grown / 1024);
  free(table);
}

static void realloc_contents(void) {
  for (size_t i = 0; i < COUNT(sizes); i++)
    for (size_t j = 0; j < COUNT(sizes); j++) {
      size_t from = sizes[i], to = sizes[j];
      int v = 1 + (int)(i * 7 + j);
      char *p = (i + j) % 3 ? malloc(from) : memalign(256, from), *other = alloc_filled(from, 0);
      CHECK(p);
      memset(p, v, from);
      CHECK((p = j % 2 ? realloc(p, to) : reallocarray(p, to, 1)));
      CHECKF(all_bytes(p, v, from < to ? from : to), "realloc %zu -> %zu lost data", from, to);
      memset(p, 0xff, to);
      CHECK(all_bytes(other, 0, from));
      free(p);
      free(other);
    }
}

static void use_aligned(const char* how, void* p, size_t align, size_t n) {
  CHECKF(p, "%s: no block of %zu bytes aligned to %zu", how, n, align);
  CHECKF(ALIGNED(p, align), "%s: block of %zu bytes is not aligned to %zu", how, n, align);
  memset(p, 0x5a, n);
  CHECK(malloc_usable_size(p) >= n);
}

static void aligned_family(void) {
  for (size_t a = 1; a <= 64 * KB; a *= 2)
    for (size_t i = 0; i < COUNT(sizes) - 1; i++) {
      size_t n = sizes[i]; /* often not a multiple of the alignment */
      void *p = memalign(a, n), *q = aligned_alloc(a, (n + a - 1) / a * a), *r = NULL;
      use_aligned("memalign", p, a, n);
      use_aligned("aligned_alloc", q, a, n);
      CHECK(posix_memalign(&r, a, n) == (a < sizeof(void*) ? EINVAL : 0));
      if (a >= sizeof(void*)) use_aligned("posix_memalign", r, a, n);
      free(p);
      free(q);
      free(r);
    }
  void* out = &out;
  CHECK(posix_memalign(&out, opaque(0), 8) == EINVAL &&
        posix_memalign(&out, opaque(24), 8) == EINVAL);
  for (size_t i = 0; i < COUNT(sizes); i++) {
    void *p = valloc(sizes[i]), *q = pvalloc(sizes[i]);
    use_aligned("valloc", p, PAGE, sizes[i]);
    use_aligned("pvalloc", q, PAGE, (sizes[i] + PAGE - 1) / PAGE * PAGE);
    free(p);
    free(q);
  }
}

static void huge_alignment(void) {
  void* p;
  for (size_t a = 128 * KB; a <= GB; a *= 2)
    for (size_t n = 100; n < 3 * MB; n += 2 * MB) {
      CHECKF(posix_memalign(&p, a, n) == 0, "posix_memalign refuses an alignment of %zu KiB",
             a / KB);
      use_aligned("posix_memalign", p, a, n);
      free(p);
    }
  CHECK(posix_memalign(&p, opaque(1ul << 62), 8) != 0);
}

/* All the reported bytes may be written, also through the _FORTIFY_SOURCE entry points. */
static void usable_size(void) {
  for (size_t n = 1; n < 2 * MB; n += 1 + n / 12) {
    char* p[4];
    size_t u[4];
    for (int i = 0; i < 4; i++) {
      CHECK((p[i] = i < 3 ? malloc(n) : memalign(64, n)));
      u[i] = malloc_usable_size(p[i]);
      CHECKF(u[i] >= n, "usable size %zu for a request of %zu", u[i], n);
      memset(p[i], 0xa0 + i, u[i]);
    }
    __builtin___memcpy_chk(p[0], p[1], opaque(u[0] < u[1] ? u[0] : u[1]), u[0]);
    __builtin___memset_chk(p[0], 0xa0, opaque(u[0]), u[0]);
    for (int i = 0; i < 4; i++)
      CHECK(malloc_usable_size(p[i]) == u[i] && all_bytes(p[i], 0xa0 + i, u[i]));
    CHECK((p[0] = realloc(p[0], u[0])) && (p[1] = realloc(p[1], 2 * u[1])));
    CHECKF(all_bytes(p[0], 0xa0, u[0]) && all_bytes(p[1], 0xa1, u[1]),
           "realloc dropped the spare bytes of %zu", n);
    for (int i = 0; i < 4; i++) free(p[i]);
  }
}

/* Copies that end exactly at the end of a block, which a bounds-checked wrapper must allow. */
static void string_exact_fit(void) {
  static char global[5000];
  char local[5000];
  for (size_t n = 2; n < sizeof local; n += 1 + n / 40) {
    char *raw = alloc_filled(n, 'r'), *s = alloc_filled(n, 's'), *d = alloc_filled(n, 0);
    s[n - 1] = 0;
    CHECK(memcpy(d, raw, n) == d && all_bytes(d, 'r', n));
    CHECK(memcpy(d + n, raw + n, opaque(0)) == d + n && memset(d + n, 0, opaque(0)) == d + n);
    CHECK(mempcpy(d + n / 2, raw, n - n / 2) == d + n);
    CHECK(strcpy(d, s) == d && strlen(d) == n - 1 && stpcpy(d, s) == d + n - 1);
    CHECK(memmove(d, d + 1, n - 1) == d && strlen(d) == n - 2);
    CHECK(strcat(d, "t") == d && d[n - 2] == 't');
    CHECK(memmove(d + 1, d, n - 1) == d + 1 && d[n - 1] == 't');
    CHECK(strncpy(d, raw, n) == d && strnlen(d, n) == n); /* no terminator on either side */
    CHECK(strncpy(local, s, sizeof local) == local && all_bytes(local + n, 0, sizeof local - n));
    d[0] = 0;
    CHECK(strncat(d, s, opaque(MB)) == d && !strcmp(d, s)); /* the bound is not the block's size */
    CHECK(memccpy(global, s, 0, sizeof global) == global + n && memcpy(d, global, n) == d);
    CHECK(snprintf(d, n, "%s%s", s, s) == 2 * (int)(n - 1) && !strcmp(d, s));
    wchar_t *w = (wchar_t*)alloc_filled(n * sizeof *w, 1),
            *copy = (wchar_t*)alloc_filled(n * sizeof *w, 2);
    w[n - 1] = 0;
    CHECK(wcscpy(copy, w) == copy && wmemcmp(copy, w, n) == 0);
    char* dup = strndup(raw, n);
    CHECK(dup && strlen(dup) == n);
    free(raw);
    free(s);
    free(d);
    free(w);
    free(copy);
    free(dup);
  }
}

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

/* The statistics calls describe the heap that is in use, and the tuning calls are harmless. */
static void introspection(void) {
  mallopt(M_ARENA_MAX, 2);
  struct mallinfo2 before = mallinfo2();
  void** held = alloc_bulk(12 * MB);
  struct mallinfo2 after = mallinfo2();
  char *text = NULL, *keep = alloc_filled(5000, 3);
  size_t len = 0;
  FILE* f = open_memstream(&text, &len); /* a stream that allocates while it is written */
  CHECK(f);
  int info = malloc_info(0, f);
  fclose(f);
  free_chain(held);
  malloc_trim(0);
  CHECK(all_bytes(keep, 3, 5000));
  long seen = (long)(after.uordblks + after.hblkhd - before.uordblks - before.hblkhd);
  CHECKF(seen >= (long)(10 * MB), "mallinfo2 shows %ld bytes of 12 MiB allocated", seen);
  CHECKF(info == 0 && strstr(text, "<malloc"), "malloc_info wrote no report");
  free(text);
  free(keep);
}

/* Programs probe for jemalloc's calls at run time; whoever has one must have them all. */
static void jemalloc_probe(void) {
  void* (*mallocx)(size_t, int) = dlsym(RTLD_DEFAULT, "mallocx");
  void* (*rallocx)(void*, size_t, int) = dlsym(RTLD_DEFAULT, "rallocx");
  size_t (*xallocx)(void*, size_t, size_t, int) = dlsym(RTLD_DEFAULT, "xallocx");
  size_t (*sallocx)(const void*, int) = dlsym(RTLD_DEFAULT, "sallocx");
  size_t (*nallocx)(size_t, int) = dlsym(RTLD_DEFAULT, "nallocx");
  void (*dallocx)(void*, int) = dlsym(RTLD_DEFAULT, "dallocx");
  void (*sdallocx)(void*, size_t, int) = dlsym(RTLD_DEFAULT, "sdallocx");
  int (*mallctl)(const char*, void*, size_t*, void*, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
  enum { ALIGN_256 = 8, ZERO = 0x40 };
  if (mallocx) CHECK(rallocx && xallocx && sallocx && nallocx && dallocx && sdallocx && mallctl);
  if (mallctl) CHECK(mallctl("no.such.name", NULL, NULL, NULL, 0) != 0);
  for (size_t i = 0; i < COUNT(sizes); i++) {
    size_t n = sizes[i], good = nallocx ? nallocx(n, 0) : n;
    char* p = alloc_filled(n, 1);
    CHECK(good >= n && malloc_usable_size(p) >= good);
    memset(p, 1, good);
    if (sdallocx)
      sdallocx(p, i % 2 ? n : good, 0);
    else
      free(p);
    if (!mallocx) continue;
    p = mallocx(n, ALIGN_256 | ZERO);
    CHECK(p && ALIGNED(p, 256));
    size_t real = sallocx(p, 0);
    CHECK(real == nallocx(n, ALIGN_256) && all_bytes(p, 0, real));
    memset(p, 2, real);
    CHECK((p = rallocx(p, 3 * real, ALIGN_256 | ZERO)) && ALIGNED(p, 256));
    CHECK(all_bytes(p, 2, real) && all_bytes(p + real, 0, 2 * real));
    size_t grown = xallocx(p, 4 * real, 0, ALIGN_256);
    CHECK(grown >= 3 * real && grown == sallocx(p, 0));
    memset(p, 3, grown);
    if (i % 2)
      dallocx(p, 0);
    else
      free(p);
  }
}

/* Whole pages that a program owns behave as private anonymous memory. */
static void heap_page_calls(void) {
  for (size_t n = PAGE; n <= MB; n *= 4) {
    char* p = aligned_alloc(PAGE, n);
    int fd[2];
    CHECK(p && pipe(fd) == 0 && write(fd[1], "abcd", 4) == 4);
    memset(p, 9, n);
    CHECK(mprotect(p, n, PROT_READ) == 0 && all_bytes(p, 9, n));
    CHECK(mprotect(p, n, PROT_READ | PROT_WRITE) == 0);
    CHECK(read(fd[0], p + n - 4, 4) == 4 && !memcmp(p + n - 4, "abcd", 4));
    CHECK(madvise(p, n, MADV_DONTNEED) == 0);
    CHECKF(all_bytes(p, 0, n), "MADV_DONTNEED did not zero a block of %zu bytes", n);
    free(p);
    close(fd[0]);
    close(fd[1]);
  }
}

/* Locked pages make the allocator's madvise calls fail; it must not rely on them. */
static void mlock_heap(void) {
  for (size_t n = 2 * KB; n <= 512 * KB; n *= 4) {
    char* p[256];
    size_t count = 512 * KB / n;
    for (size_t i = 0; i < count; i++) CHECK(mlock(p[i] = alloc_filled(n, 0xcc), n) == 0);
    errno = EDOM;
    for (size_t i = 0; i < count; i++) free(p[i]);
    CHECKF(errno == EDOM, "free of locked memory changed errno to %d", errno);
    malloc_trim(0);
    for (size_t i = 0; i < count; i++)
      CHECKF((p[i] = calloc(1, n)) && all_bytes(p[i], 0, n),
             "calloc(%zu) after mlock is not zeroed", n);
    for (size_t i = 0; i < count; i++) free(p[i]);
    munlockall();
  }
  CHECK(mlockall(MCL_FUTURE | MCL_ONFAULT) == 0);
  alloc_churn(1, 3000);
  free(alloc_filled(MB, 1));
}

MAIN(CASE(malloc_alignment), CASE(zero_sizes), CASE(errno_and_overflow), CASE(calloc_zeroes),
     CASE(realloc_contents), CASE(aligned_family), CASE(huge_alignment), CASE(usable_size),
     CASE(string_exact_fit), CASE(introspection), CASE(jemalloc_probe), CASE(heap_page_calls),
     CASE(mlock_heap))
