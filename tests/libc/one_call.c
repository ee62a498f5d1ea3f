/* Makes one libc call with one heap object, `p`, of which the call touches exactly the number of
 * bytes that the table gives. Any bound that may be is far too generous.
 *
 *   one_call --list
 *   one_call CALL exact|short|freed|denied|locked|locked-apart
 *
 * It prints all that a program could notice, to be compared with a run on glibc. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <locale.h>
#include <obstack.h>
#include <poll.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <syslog.h>
#include <time.h>
#include <wchar.h>

#include "expect.h"

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

/* For calls that this libc's headers do not declare, or give another name. */
#define NAMED(name) ((long (*)())dlsym(RTLD_DEFAULT, #name))
#define VARIADIC(name) ((int (*)(const void*, ...))dlsym(RTLD_DEFAULT, #name))

enum { LOTS = 5000, W = sizeof(wchar_t) };
static const char kText[] = "eleven char";
static const wchar_t kWide[] = L"ab";
static char other[LOTS];
static wchar_t other_wide[LOTS];
static void* p;
static int file, sink, ends[2], number;
static FILE *in, *out;
static socklen_t length = 100;
static const char* text = kText;
static const wchar_t* wide = kWide;
static const struct tm kNoon = {.tm_hour = 12, .tm_mday = 1, .tm_year = 100};

#define PARTS(size) (struct iovec[]){{other, 0}, {p, size}, {other, 0}}, 3
#define MESSAGE(size) (&(struct msghdr){NULL, 0, PARTS(size)})
#define MESSAGES(size) (&(struct mmsghdr){{NULL, 0, PARTS(size)}})
#define AT(pointer) ((pointer) != NULL)

static int by_byte(const void* a, const void* b) { return *(char*)a - *(char*)b; }

static long convert(char* from, char* to, size_t from_left, size_t to_left) {
  const long result = iconv(iconv_open("UCS-4", "ASCII"), &from, &from_left, &to, &to_left);
  return result + from_left + to_left;
}

static long line_by(long (*function)()) {
  size_t size = LOTS;
  return function == NAMED(getline) ? function(&p, &size, in) : function(&p, &size, '\n', in);
}

static int ready_set(void) {
  const int set = epoll_create1(0);
  EXPECT(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN}) == 0);
  return set;
}

static int named_socket(void) {
  const struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  const int result = socket(AF_INET, SOCK_STREAM, 0);
  EXPECT(bind(result, &address, sizeof address) == 0);
  return result;
}

/* A listener with a client waiting, or that client. */
static int connected(int client_wanted) {
  struct sockaddr_in address;
  socklen_t size = sizeof address;
  const int listener = named_socket(), client = socket(AF_INET, SOCK_STREAM, 0);
  EXPECT(listen(listener, 1) == 0 && getsockname(listener, &address, &size) == 0);
  EXPECT(connect(client, &address, size) == 0);
  return client_wanted ? client : listener;
}

/* The kernel counts the padding behind the control message, but does not write it. */
static long receive_descriptor(void) {
  struct {
    struct cmsghdr header;
    int file;
  } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, file};
  struct msghdr message = {NULL, 0, &(struct iovec){other, 1}, 1, &control, sizeof control};
  EXPECT(sendmsg(ends[0], &message, 0) == 1);
  message.msg_control = p;
  return recvmsg(ends[1], &message, 0) + message.msg_controllen;
}

static int print_list(const char* format, ...) {
  va_list list;
  va_start(list, format);
  const int result = vfprintf(out, format, list);
  va_end(list);
  return result;
}

static int scan_list(const char* format, ...) {
  va_list list;
  va_start(list, format);
  const int result = vfscanf(in, format, list);
  va_end(list);
  return result;
}

static int print_to_obstack(void) {
  struct obstack stack;
  obstack_init(&stack);
  return obstack_printf(&stack, "%s", p);
}

int __fprintf_chk(FILE*, int, const char*, ...);

/* The name has the call before any dash. What the object holds at first: nothing in particular
 * (FILLS; VARIES if what it gets differs between runs), or a narrow or wide text, which the call
 * reads by default (SENDS) or under hardening=strict (READS). */
#define CALLS(X)                                                                                   \
  X(FILLS, "readv", 12, readv(file, PARTS(LOTS)))                                                  \
  X(FILLS, "readv-second", 8, readv(file, (struct iovec[]){{other, 4}, {p, LOTS}}, 2))             \
  X(FILLS, "preadv", 10, preadv(file, PARTS(LOTS), 2))                                             \
  X(FILLS, "preadv2", 10, NAMED(preadv2)(file, PARTS(LOTS), 2L, 0))                                \
  X(FILLS, "recv-whole", 12, recv(ends[0], p, LOTS, MSG_TRUNC))                                    \
  X(FILLS, "recvmsg", 12, recvmsg(ends[0], MESSAGE(LOTS), 0))                                      \
  X(VARIES, "getsockname", 16, getsockname(named_socket(), p, &length) + length)                   \
  X(VARIES, "getpeername", 16, getpeername(connected(1), p, &length) + length)                     \
  X(VARIES, "accept", 16, (accept(connected(0), p, &length) > 0) + length)                         \
  X(FILLS, "getsockopt", 4, getsockopt(ends[0], SOL_SOCKET, SO_TYPE, p, &length) + length)         \
  X(FILLS, "getline", 13, line_by(NAMED(getline)))                                                 \
  X(FILLS, "getdelim", 13, line_by(NAMED(getdelim)))                                               \
  X(FILLS, "__getdelim", 13, line_by(NAMED(__getdelim)))                                           \
  X(FILLS, "gets", 12, (dup2(file, 0), NAMED(gets)(p) == (long)p))                                 \
  X(FILLS, "gets-twin", 12, (dup2(file, 0), NAMED(__gets_chk)(p, (long)LOTS) == (long)p))          \
  X(FILLS, "getwd", 5, NAMED(getwd)(p) == (long)p)                                                 \
  X(FILLS, "getwd-twin", 5, NAMED(__getwd_chk)(p, (long)LOTS) == (long)p)                          \
  X(VARIES, "recvmsg-control", CMSG_LEN(sizeof(int)), receive_descriptor())                        \
  X(FILLS, "strerror_r", 18, strerror_r(999, p, LOTS) == p)                                        \
  X(FILLS, "__xpg_strerror_r", 8, (int)NAMED(__xpg_strerror_r)(0, p, (long)LOTS))                  \
  X(FILLS, "inet_pton", 4, inet_pton(AF_INET, "1.2.3.4", p))                                       \
  X(FILLS, "inet_pton-6", 16, inet_pton(AF_INET6, "::1", p))                                       \
  X(VARIES, "getentropy", 9, getentropy(p, 9))                                                     \
  X(FILLS, "strftime_l", 11, strftime_l(p, LOTS, "%F", &kNoon, newlocale(LC_ALL_MASK, "C", NULL))) \
  X(FILLS, "ctime_r", 26, ctime_r(&(time_t){86400}, p) == p)                                       \
  X(FILLS, "wcsxfrm", 3 * W, wcsxfrm(p, kWide, LOTS))                                              \
  X(FILLS, "ppoll", 16, ppoll(p, 2, &(struct timespec){0}, NULL))                                  \
  X(FILLS, "epoll_pwait", sizeof(struct epoll_event), epoll_pwait(ready_set(), p, 99, 0, NULL))    \
  X(VARIES, "accept4", 16, (accept4(connected(0), p, &length, 0) > 0) + length)                    \
  X(FILLS, "qsort_r", 10, (NAMED(qsort_r)(p, 10L, 1L, by_byte, NULL), 0))                          \
  X(FILLS, "getcwd", 5, getcwd(p, LOTS) == p)                                                      \
  X(FILLS, "getcwd-twin", 5, NAMED(__getcwd_chk)(p, (long)LOTS, (long)LOTS) == (long)p)            \
  X(FILLS, "readlink", 4, readlink("/proc/self/cwd", p, LOTS))                                     \
  X(FILLS, "readlinkat", 4, readlinkat(AT_FDCWD, "/proc/self/cwd", p, LOTS))                       \
  X(FILLS, "realpath", 5, realpath(".", p) == p)                                                   \
  X(FILLS, "realpath-missing", 10, AT(realpath("none/more", p)))                                   \
  X(FILLS, "confstr", 14, confstr(_CS_PATH, p, LOTS))                                              \
  X(FILLS, "inet_ntop", 8, inet_ntop(AF_INET, "\1\2\3\4", p, LOTS) == p)                           \
  X(VARIES, "getrandom", 9, getrandom(p, 9, 0))                                                    \
  X(FILLS, "epoll_wait", sizeof(struct epoll_event), epoll_wait(ready_set(), p, 99, 0))            \
  X(FILLS, "poll", 16, poll(p, 2, 0))                                                              \
  X(FILLS, "qsort", 10, (qsort(p, 10, 1, by_byte), 0))                                             \
  X(FILLS, "strftime", 11, strftime(p, LOTS, "%F", &kNoon))                                        \
  X(FILLS, "wcsftime", 5 * W, wcsftime(p, LOTS, L"%Y", &kNoon))                                    \
  X(FILLS, "asctime_r", 26, asctime_r(&kNoon, p) == p)                                             \
  X(FILLS, "strxfrm", 12, strxfrm(p, kText, LOTS))                                                 \
  X(FILLS, "iconv", 44, convert((char*)kText, p, 11, LOTS))                                        \
  X(FILLS, "mbstowcs", 12 * W, mbstowcs(p, kText, LOTS))                                           \
  X(FILLS, "mbstowcs-invalid", 2 * W, mbstowcs(p, "ab\xff", LOTS))                                 \
  X(FILLS, "mbsrtowcs", 12 * W, mbsrtowcs(p, &text, LOTS, NULL) + AT(text))                        \
  X(FILLS, "mbsnrtowcs", 3 * W, mbsnrtowcs(p, &text, 3, LOTS, NULL) + *text)                       \
  X(FILLS, "wcstombs", 3, wcstombs(p, kWide, LOTS))                                                \
  X(FILLS, "wcsrtombs", 3, wcsrtombs(p, &wide, LOTS, NULL))                                        \
  X(FILLS, "wcsnrtombs", 2, wcsnrtombs(p, &wide, 2, LOTS, NULL))                                   \
  X(FILLS, "wcrtomb", 3, wcrtomb(p, L'\x20ac', NULL))                                              \
  X(FILLS, "wctomb", 3, wctomb(p, L'\x20ac'))                                                      \
  X(FILLS, "explicit_bzero", 9, (explicit_bzero(p, 9), 0))                                         \
  X(FILLS, "bzero", 9, (NAMED(bzero)(p, 9L), 0))                                                   \
  X(FILLS, "bcopy", 9, (NAMED(bcopy)(kText, p, 9L), 0))                                            \
  X(FILLS, "memccpy", 7, (char*)memccpy(p, kText, ' ', LOTS) - (char*)p)                           \
  X(FILLS, "sscanf", 5, sscanf(kText, "%*s %s", p))                                                \
  X(FILLS, "sscanf-set", 7, sscanf(kText, "%[^] ] %s", p, other))                                  \
  X(FILLS, "sscanf-letters", 6, sscanf(kText, "%6c%n", p, &number) + number)                       \
  X(FILLS, "sscanf-number", 8, sscanf("7 1.5", "%d%lf", &number, p) + number)                      \
  X(FILLS, "sscanf-numbered", 7, sscanf("7 eleven", "%2$d%1$99s", p, &number) + number)            \
  X(FILLS, "sscanf-wide", 3 * W, sscanf("\xc3\xa4\xc3\xa4 b", "%ls", p))                           \
  X(FILLS, "sscanf-gnu", 5, VARIADIC(sscanf)(kText, "%as %s", other, p))                           \
  X(FILLS, "fscanf", 7, fscanf(in, "%s%c", p, other) + *other)                                     \
  X(FILLS, "vfscanf", 5, scan_list("%*s%%%n", &number) + scan_list("%s", p))                       \
  X(FILLS, "swscanf", 3 * W, swscanf(L" ab c", L"%ls", p))                                         \
  X(FILLS, "swscanf-narrow", 5, swscanf(L"\xe4\xe4 c", L"%s", p) + 0)                              \
  X(FILLS, "fprintf-count", 8, fprintf(out, "abc%jn", p))                                          \
  X(SENDS, "write", 12, write(sink, p, 12))                                                        \
  X(SENDS, "pwrite", 12, pwrite(sink, p, 12, 0))                                                   \
  X(SENDS, "writev", 12, writev(sink, PARTS(12)))                                                  \
  X(SENDS, "pwritev", 12, pwritev(sink, PARTS(12), 0))                                             \
  X(SENDS, "pwritev2", 12, NAMED(pwritev2)(sink, PARTS(12), 0L, 0))                                \
  X(SENDS, "fgetxattr-name", 12, fgetxattr(file, p, other, LOTS))                                  \
  X(SENDS, "syslog", 12, (setlogmask(LOG_MASK(LOG_EMERG)), syslog(LOG_DEBUG, "%s", p), 0))         \
  X(SENDS, "send", 12, send(ends[0], p, 12, 0))                                                    \
  X(SENDS, "sendto", 12, sendto(ends[0], p, 12, 0, NULL, 0))                                       \
  X(SENDS, "sendmsg", 12, sendmsg(ends[0], MESSAGE(12), 0))                                        \
  X(SENDS, "sendmmsg", 12, sendmmsg(ends[0], MESSAGES(12), 1, 0))                                  \
  X(SENDS, "fwrite", 12, fwrite(p, 4, 3, out))                                                     \
  X(SENDS, "fputs", 12, fputs(p, out))                                                             \
  X(SENDS, "puts", 12, puts(p))                                                                    \
  X(SENDS, "printf", 12, printf("%s|", p))                                                         \
  X(SENDS, "fprintf", 12, fprintf(out, "%s", p))                                                   \
  X(SENDS, "fprintf-twin", 12, __fprintf_chk(out, 1, "%s", p))                                     \
  X(SENDS, "fprintf-format", 12, fprintf(out, p, 0))                                               \
  X(SENDS, "fprintf-rare", 12,                                                                     \
    fprintf(out, "%F %A %C %qd %Id %Zu %llf %s", 1., 2., 'c', 3LL, 4, 5L, 6.L, p))                 \
  X(SENDS, "fprintf-numbered", 12, fprintf(out, "%3$.*2$s %1$f %% %4$Lf", 1., 99, p, 2.L))         \
  X(SENDS, "fprintf-binary", 12, fprintf(out, "%b %s", 5, p))                                      \
  X(SENDS, "vfprintf", 9, print_list("%.9s", p))                                                   \
  X(SENDS, "dprintf", 12, dprintf(sink, "%s", p))                                                  \
  X(SENDS, "asprintf", 12, asprintf((char**)other, "%s", p))                                       \
  X(SENDS, "obstack_printf", 12, print_to_obstack())                                               \
  X(SENDS, "fwprintf", 12, fwprintf(out, L"%s", p))                                                \
  X(SENDS, "sscanf-source", 12, sscanf(p, "%s", other))                                            \
  X(SENDS, "mbstowcs-source", 12, mbstowcs(other_wide, p, LOTS))                                   \
  X(SENDS, "strftime-format", 12, strftime(other, LOTS, p, &kNoon))                                \
  X(SENDS, "inet_ntop-source", 4, AT(inet_ntop(AF_INET, p, other, LOTS)))                          \
  X(SENDS, "ctime_r-time", 8, AT(ctime_r(p, other)))                                               \
  X(FILLS, "strftime-time", sizeof(struct tm), strftime(other, LOTS, "%%", p))                     \
  X(FILLS, "ppoll-timeout", sizeof(struct timespec), ppoll(NULL, 0, p, NULL))                      \
  X(VARIES, "asprintf-result", 8, asprintf(p, "a"))                                                \
  X(VARIES, "getline-size", 8, NAMED(getline)(&(char*){NULL}, p, in))                              \
  X(VARIES | READS, "strtol-end", 8, strtol("12", p, 10))                                          \
  X(SENDS | WIDE, "fputws", 3 * W, fputws(p, out))                                                 \
  X(SENDS | WIDE, "fprintf-wide", 3 * W, fprintf(out, "%S", p))                                    \
  X(READS, "strlen", 12, strlen(p))                                                                \
  X(READS, "strnlen", 9, strnlen(p, 9))                                                            \
  X(READS, "strcmp", 12, strcmp(p, kText))                                                         \
  X(READS, "strcmp-second", 4, strcmp("eleX", p) < 0)                                              \
  X(READS, "strncmp", 9, strncmp(p, kText, 9))                                                     \
  X(READS, "strcasecmp", 12, strcasecmp("ELEVEN CHAR", p))                                         \
  X(READS, "strncasecmp", 12, strncasecmp(p, kText, LOTS))                                         \
  X(READS, "strcoll", 12, strcoll(p, kText))                                                       \
  X(READS, "memcmp", 9, memcmp(p, "different", 9) > 0)                                             \
  X(READS, "bcmp", 9, NAMED(bcmp)(kText, p, 9L) & 1)                                               \
  X(READS, "strchr", 7, AT(strchr(p, ' ')))                                                        \
  X(READS, "strchr-missing", 12, AT(strchr(p, '?')))                                               \
  X(READS, "strchrnul", 12, AT(strchrnul(p, '?')))                                                 \
  X(READS, "strrchr", 12, AT(strrchr(p, 'e')))                                                     \
  X(READS, "memchr", 7, AT(memchr(p, ' ', 12)))                                                    \
  X(READS, "memrchr", 9, AT(memrchr(p, 'e', 9)))                                                   \
  X(READS, "strstr", 6, AT(strstr(p, "ven")))                                                      \
  X(READS, "strcasestr", 12, AT(strcasestr(kText, p)))                                             \
  X(READS, "memmem", 9, AT(memmem(p, 9, "??", 2)))                                                 \
  X(READS, "rawmemchr", 7, AT(rawmemchr(p, ' ')))                                                  \
  X(READS, "strspn", 4, strspn(p, "el"))                                                           \
  X(READS, "strcspn", 7, strcspn(p, " "))                                                          \
  X(READS, "strpbrk", 7, AT(strpbrk(p, "c ")))                                                     \
  X(READS, "strdup", 12, *strdup(p))                                                               \
  X(READS, "strndup", 9, *strndup(p, 9))                                                           \
  X(READS, "strtol", 7, strtol(p, NULL, 36))                                                       \
  X(READS | WIDE, "wcslen", 3 * W, wcslen(p))                                                      \
  X(READS | WIDE, "wcscmp", 3 * W, wcscmp(p, kWide))                                               \
  X(READS | WIDE, "wcschr", 3 * W, AT(wcschr(p, '?')))                                             \
  X(READS | WIDE, "wmemcmp", 2 * W, wmemcmp(p, kWide, 2))                                          \
  X(READS | WIDE, "wcsdup", 3 * W, *wcsdup(p))                                                     \
  X(FILLS | NEW, "strlcpy", 12, NAMED(strlcpy)(p, kText, (long)LOTS) == 11)                        \
  X(FILLS | NEW, "strlcpy-cut", 5, NAMED(strlcpy)(p, kText, 5L) == 11 && !((char*)p)[4])           \
  X(FILLS | NEW, "wcslcpy", 3 * W, NAMED(wcslcpy)(p, kWide, (long)LOTS) == 2)                      \
  X(FILLS | NEW, "memset_explicit", 9, NAMED(memset_explicit)(p, 0, 9L) == (long)p)                \
  X(FILLS | NEW, "inet_ntop-twin", 8,                                                              \
    NAMED(__inet_ntop_chk)(AF_INET, "\1\2\3\4", p, LOTS, (long)LOTS) == (long)p)                   \
  X(FILLS | NEW, "inet_pton-twin", 4,                                                              \
    (int)NAMED(__inet_pton_chk)(AF_INET, "1.2.3.4", p, (long)LOTS))                                \
  X(FILLS | NEW, "sscanf-c23", 7, VARIADIC(__isoc23_sscanf)(kText, "%s", p) == 1)                  \
  X(SENDS | NEW, "strlcat", 12, NAMED(strlcat)(strcpy(other, "ab"), p, 5L) == 13 && !other[4])     \
  X(READS | NEW, "strtol-c23", 7, NAMED(__isoc23_strtol)(p, NULL, 36) > 0)

/* NEW is a call that an older libc lacks. Its result must be 1. */
enum { FILLS = 1, VARIES = 3, SENDS = 4, READS = 8, WIDE = 16, NEW = 32 };

static void prepare_files(void) {
  file = memfd_create("input", 0);
  sink = memfd_create("output", 0);
  EXPECT(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  EXPECT(write(ends[1], "eleven char\n", 12) == 12 && pwrite(file, "eleven char\n", 12, 0) == 12);
  in = fdopen(file, "r");
  out = fdopen(sink, "w");
  EXPECT(chdir("/usr") == 0 && setlocale(LC_ALL, "C.UTF-8"));
}

static char* object;
static size_t object_size;

/* A search that goes too far is to meet a zero before the page ends. */
static char* object_within_page(size_t size) {
  static char* objects[2000];
  for (size_t i = 0; i < sizeof objects / sizeof *objects; i++) {
    const uint32_t last = (uintptr_t)(objects[i] = calloc(1, size)); /* without its tag */
    for (size_t j = 0; j < i; j++) {
      const uint32_t earlier = (uintptr_t)objects[j];
      if (earlier % 4096 != 0 && earlier < last && earlier / 4096 == last / 4096) return objects[j];
    }
  }
  _exit(1);
}

static void prepare(int traits, size_t size, const char* scenario) {
#define IS(name) (strcmp(scenario, name) == 0)
  object_size = size - (IS("short") ? 1 : 0);
  p = object = object_within_page(object_size);
  if (traits & FILLS) {
    memset(object, 0xf0, object_size);
  } else {
    memcpy(object, traits & WIDE ? (const void*)kWide : kText, object_size);
  }
  if (IS("freed")) free(object);
  if (IS("locked-apart"))
    p = object = memcpy((char*)NAMED(sticky_isolated_alloc)(size, 0L, 0L), object, size);
  if (IS("locked") || IS("locked-apart")) EXPECT(NAMED(sticky_buffer_lock)(object) != 0);
  if (IS("denied")) {
    EXPECT((int)NAMED(sticky_share)(object + size - 1, 1L) == 0);
    EXPECT((int)NAMED(sticky_compartment_enter)(1) == 0);
  }
}

static int finish(int traits, long result, const char* scenario) {
  printf("returned %ld:", result);
  if (IS("exact") && (traits & VARIES) != VARIES) {
    for (size_t i = 0; i < object_size; i++) printf(" %02x", (unsigned char)object[i]);
  }
  EXPECT(!IS("exact") || !(traits & NEW) || result == 1);
  /* Damage to the guards or to freed memory would show now. */
  if (!IS("freed")) free(object);
  for (int i = 0; i < 3000; i++) free(malloc(object_size));
  return 0;
}

int main(int argc, char** argv) {
  prepare_files();
#define RUN(traits, name, size, call)             \
  if (argc == 2) printf("%s %d\n", name, traits); \
  if (argc == 3 && strcmp(argv[1], name) == 0) {  \
    prepare(traits, size, argv[2]);               \
    return finish(traits, (long)(call), argv[2]); \
  }
  CALLS(RUN)
  return argc != 2;
}
