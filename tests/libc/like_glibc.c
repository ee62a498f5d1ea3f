/* Calls that look wrong but stay inside their objects, and other corners. Prints all that a program
 * could notice, to be compared with a run on glibc. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <locale.h>
#include <netinet/in.h>
#include <printf.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/xattr.h>
#include <time.h>
#include <wchar.h>

#include "expect.h"

char* gets(char*);

static char* object;
static size_t object_size;

static void* fresh(size_t size) {
  free(object);
  object_size = size;
  return object = memset(malloc(size), '.', size);
}

static void show(const char* what, long result) {
  printf("%s = %ld, errno %d:", what, result, errno);
  for (size_t i = 0; i < object_size && i < 600; i++) printf(" %02x", (unsigned char)object[i]);
  printf("\n");
}
/* Reads `object` only after the call, whose arguments may replace it. */
static long offset(const void* pointer) { return (const char*)pointer - object; }

#define SHOW(call) (errno = EDOM, show(#call, (long)(call)))

static int file_with(const char* text, size_t size) {
  const int file = memfd_create("input", 0);
  EXPECT(write(file, text, size) == (ssize_t)size && lseek(file, 0, SEEK_SET) == 0);
  return file;
}

static void files(void) {
  const int file = file_with("0123456789", 10);
  SHOW(read(file, fresh(10), 1 << 20));
  SHOW(read(file, object + 10, 100));
  SHOW(pread(file, fresh(13), 4096, 4));
  SHOW(pread(file, fresh(13), (size_t)1 << 33, 4));
  SHOW(pread(file, fresh(13), SIZE_MAX, 4));
  SHOW(pread(file, fresh(300000), 1 << 20, -1));
  SHOW(read(-1, fresh(13), 100));
  int ends[2];
  EXPECT(pipe2(ends, O_NONBLOCK) == 0);
  SHOW(read(ends[0], fresh(3), 100));
  EXPECT(write(ends[1], "abc", 3) == 3);
  SHOW(read(ends[0], object, 100));

  SHOW(read(eventfd(5, 0), fresh(8), 64));
  SHOW(read(eventfd(0, EFD_NONBLOCK), fresh(4), 64));
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  EXPECT(timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL) == 0);
  SHOW(read(timer, fresh(8), 64));
}

static void direct_io(void) {
  int file = open("direct", O_RDWR | O_CREAT, 0600);
  static const char kBlock[4096] = "one block";
  EXPECT(write(file, kBlock, sizeof kBlock) == sizeof kBlock && fsync(file) == 0);
  file = open("direct", O_RDONLY | O_DIRECT);
  /* Some file systems clear the buffer up to the bound, so glibc's heap is not used after that. */
  printf("direct: ");
  char* const buffer = aligned_alloc(4096, 4100);
  const ssize_t result = read(file, buffer, 16384);
  printf("%zd %s\n", result, result > 0 ? buffer : "not on this file system");
}

static void datagrams(void) {
  int ends[2];
  EXPECT(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends) == 0);
  for (int i = 0; i < 3; i++) EXPECT(write(ends[1], "datagram", 8) == 8);
  SHOW(recv(ends[0], fresh(8), 1000, MSG_PEEK));
  SHOW(recv(ends[0], fresh(4), 4, MSG_PEEK | MSG_TRUNC));
  SHOW(recv(ends[0], fresh(4), 0, MSG_PEEK | MSG_TRUNC));
  SHOW(recv(ends[0], fresh(9), 1000, MSG_TRUNC));
  SHOW(recv(ends[0], fresh(9), SIZE_MAX, 0));
  SHOW(read(ends[0], fresh(8), 1000));
  SHOW(recv(ends[0], fresh(9), 1000, 0));
}

static int loopback_socket(int type, struct sockaddr_in* address) {
  *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof *address;
  const int result = socket(AF_INET, type, 0);
  EXPECT(bind(result, address, size) == 0 && getsockname(result, address, &size) == 0);
  return result;
}

static void loopback(void) {
  struct sockaddr_in address;
  const int udp = loopback_socket(SOCK_DGRAM, &address);
  EXPECT(sendto(udp, "udp", 3, 0, &address, sizeof address) == 3);
  struct sockaddr_in* const sender = malloc(sizeof *sender);
  socklen_t size = 128;
  SHOW(recvfrom(udp, fresh(3), 1500, 0, sender, &size));
  EXPECT(size == sizeof address && memcmp(sender, &address, size) == 0);

  const int listener = loopback_socket(SOCK_STREAM, &address);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  EXPECT(listen(listener, 1) == 0 && connect(client, &address, sizeof address) == 0);
  const int server = accept(listener, NULL, NULL);
  EXPECT(write(client, "to be thrown away|kept", 22) == 22 && close(client) == 0);
  SHOW(recv(server, fresh(2), 18, MSG_TRUNC | MSG_WAITALL));
  SHOW(recv(server, fresh(4), 100, MSG_WAITALL));
}

static void streams(void) {
  static const char kText[] = "fits\nz\0z\n\nend";
  FILE* stream = fdopen(file_with(kText, sizeof kText - 1), "r");
  SHOW(fgets(fresh(6), 100, stream) != NULL);
  SHOW(fgets(fresh(9), INT_MAX, stream) != NULL);
  SHOW(fgets(fresh(1), 1, stream) != NULL);
  SHOW(fgets(fresh(1), 0, stream) != NULL);
  SHOW(fgets(fresh(2), 100, stream) != NULL);
  SHOW(fgets(fresh(4), 100, stream) != NULL);
  SHOW(feof(stream));
  SHOW(fgets(fresh(1), 100, stream) != NULL);
  SHOW(fgets(fresh(5), 100, fopen("/dev/null", "w")) != NULL);
  rewind(stream);
  SHOW(fread(fresh(13), 1, 100, stream));
  SHOW(feof(stream));
  rewind(stream);
  SHOW(fread(fresh(14), 4, 100, stream));
  SHOW(fread(object + 14, 4, 100, stream));
  SHOW(fread(object, 0, 100, stream));
  stream = fdopen(file_with("wide\nrest", 9), "r");
  SHOW(fgetws(fresh(6 * sizeof(wchar_t)), 100, stream) != NULL);
  SHOW(fgetws(fresh(5 * sizeof(wchar_t)), 100, stream) != NULL);

  int ends[2];
  EXPECT(pipe2(ends, O_NONBLOCK) == 0 && write(ends[1], "part", 4) == 4);
  SHOW(fgets(fresh(5), 100, fdopen(ends[0], "r")) != NULL);
}

static int print_pair(FILE* out, const struct printf_info* info, const void* const* arguments) {
  (void)info;
  return fprintf(out, "%d+%d", *(const int*)arguments[0], *(const int*)arguments[1]);
}

static int describe_pair(const struct printf_info* info, size_t room, int* types, int* sizes) {
  (void)info, (void)sizes;
  for (size_t i = 0; i < 2 && i < room; i++) types[i] = PA_INT;
  return 2;
}

static void formats(void) {
  char* const raw = memcpy(malloc(3), "raw", 3);
  char* const end = raw + 3;
  SHOW(snprintf(fresh(6), 1000, "%d", 12345));
  SHOW(snprintf(fresh(6), SIZE_MAX, "%s", "12345"));
  SHOW(snprintf(fresh(6), 6, "%s", "longer than that"));
  SHOW(snprintf(object + 6, 0, "%s", "nowhere"));
  SHOW(snprintf(fresh(20), 99, "%.3s|%.*s|%.0s|%.s|%s", raw, 2, raw, end, end, (char*)NULL));
  SHOW(snprintf(fresh(80), 99, "%p%%%*d %Lg %f %hhd %lld %zu %c %-+5.3s", NULL, 3, 1, 1.5L, 2.5, 1,
                2LL, (size_t)3, 'c', raw));
  SHOW(snprintf(fresh(20), 99, "%2$.*1$s %3$d", 3, raw, 4));
  fresh(4);
  SHOW(snprintf(object, 99, "ab%hhn", object + 3));
  SHOW(snprintf(fresh(60), 99, "%m"));
  SHOW(snprintf(fresh(4), 99, "a%ls", L"\xd800"));
  SHOW(snprintf(fresh(4), 99, "a%"));
  SHOW(sprintf(fresh(4), "a%ls", L"\xd800"));
  SHOW(sprintf(fresh(401), "%400d", 1));
  strcpy(fresh(8), "abc");
  SHOW(sprintf(object, "%s-%d", object, 123));
  strcpy(fresh(400), "abc");
  SHOW(sprintf(object, "%s%396d", object, 1));
  SHOW(swprintf(fresh(60 * sizeof(wchar_t)), 99, L"%m"));
  SHOW(swprintf(fresh(4 * sizeof(wchar_t)), 99, L"%.3s", raw));
  SHOW(swprintf(fresh(4 * sizeof(wchar_t)), 4, L"%s", "too long"));
  SHOW(swprintf(fresh(4 * sizeof(wchar_t)), 99, L"%s", "\xff"));
  SHOW(swprintf(fresh(10 * sizeof(wchar_t)), 1000, L"%2147483648d", 1));
  SHOW(swprintf(fresh(10 * sizeof(wchar_t)), 1000, L"ab%.2147483648d", 1));
  SHOW(snprintf(fresh(10), 1000, "ab%2147483648d", 1));
  strcpy(fresh(8), "abc");
  SHOW(sprintf(object, "%2$s-%1$d", 123, object));
  SHOW(snprintf(fresh(20), 99, "%*1$d|%s", 3, "x", end));
  strcpy(fresh(20), "abc");
  SHOW(sprintf(object + 3, "%.3s%.1s", object, object));
  SHOW(sprintf(object + 9, "%s", object));
  EXPECT(register_printf_specifier('b', print_pair, describe_pair) == 0);
  SHOW(snprintf(fresh(20), 99, "%b %s", 1, end, "x") > 0 && memset(object, 0, 20));
  EXPECT(register_printf_specifier('Y', print_pair, describe_pair) == 0);
  SHOW(snprintf(fresh(20), 99, "%Y %s", 1, end, "x") > 0 && memset(object, 0, 20));
  EXPECT(setlocale(LC_ALL, "C.UTF-8"));
  SHOW(snprintf(fresh(9), 99, "%.3ls", wmemset(malloc(sizeof(wchar_t)), L'\x20ac', 1)));
}

static void scans(void) {
  int number = 0;
  SHOW(sscanf("", "%s", fresh(1)));
  fresh(16);
  SHOW(sscanf("first second and a long rest", "%s %15s", object, object));
  SHOW(sscanf("ab c and a rest that is long", "%s %c", object, object));
  SHOW(sscanf("abcdefgh 7 xy and a long rest", "%s %d %2s", object + 2, object, object + 8));
  SHOW(sscanf("  ", "%d%s", &number, fresh(1)));
  SHOW(sscanf("12 a-long-rest", "%d x%s", &number, fresh(1)));
  SHOW(sscanf("no number", "%ld", fresh(1)));
  SHOW(sscanf("ab,and the rest", "%[^,],%*s%n", fresh(3), &number) + number);
  SHOW(sscanf("ab and the rest", "%s %y %d", fresh(3), &number));
  SHOW(sscanf("ab 100% of it", "%s %*d%% %hhn", fresh(3), &number) + number);
  SHOW(sscanf("]] and the rest", "%[]] %[", fresh(3), object));
  fresh(8);
  SHOW(sscanf("one two 3 and a long rest", "%*s%n %s%hhn %*d %hn", &number, object, object + 4,
              object + 6) +
       number);
  SHOW(sscanf("a-word-to-skip", "%*s %s", fresh(1)));
  SHOW(sscanf("ab                ", "%s %s", fresh(3), object));
  SHOW(sscanf("ab 1.5 and the rest", "%2$s %1$f and no more", &number, fresh(3)) + number);
  static const char kText[] = "a\0b  next\nend";
  FILE* const stream = fdopen(file_with(kText, sizeof kText - 1), "r");
  SHOW(fscanf(stream, "%s", fresh(4)));
  SHOW(fscanf(stream, "%[ ]", fresh(3)));
  SHOW(fscanf(stream, "%99s ", fresh(5)));
  SHOW(fscanf(stream, "%99c", fresh(3)));
  SHOW(fscanf(stream, "%s", fresh(1)));
  rewind(stream);
  SHOW(fscanf(stream, "%s next e", fresh(4)) + getc(stream));
  int ends[2];
  EXPECT(pipe2(ends, O_NONBLOCK) == 0 && write(ends[1], "part", 4) == 4);
  SHOW(fscanf(fdopen(ends[0], "r"), "%s%n%s", fresh(5), &number, object) + number);
}

#define ANY(list) (list)[rand() % (sizeof(list) / sizeof *(list))]

/* Each word fits its target but the whole input does not, so the conversions are made one by one.
 */
static void random_scans(void) {
  static const char* const kDirectives[] = {"%s",      "%3s", "%ls",  "%c",  "%2c", "%[a-z]",
                                            "%[0-9.]", "%d",  "%hhx", "%lf", "%n",  "%hn",
                                            "%*s",     "%*d", " ",    "%%",  "ab",  "."};
  static const char* const kWords[] = {"ab",   "abcde", "12", "-7", "1.5",
                                       "0x1f", "%",     ".",  "",   "\n"};
  srand(1);
  for (int round = 0; round < 1500; round++) {
    char format[64] = "", input[200] = "";
    for (int i = rand() % 5; i >= 0; i--) strcat(format, ANY(kDirectives));
    for (int i = rand() % 12; i >= 0; i--) strcat(strcat(input, " "), ANY(kWords));
    char* to[5];
    for (int i = 0; i < 5; i++) to[i] = calloc(1, 24);
    FILE* const stream = fmemopen(input, strlen(input), "r");
    const int count = round % 2 ? sscanf(input, format, to[0], to[1], to[2], to[3], to[4])
                                : fscanf(stream, format, to[0], to[1], to[2], to[3], to[4]);
    printf("%s = %d, at %ld, end %d:", format, count, ftell(stream), feof(stream));
    for (int i = 0; i < 15; i++) printf(" %lx", ((long*)to[i / 3])[i % 3]);
    printf("\n");
    fclose(stream);
    for (int i = 0; i < 5; i++) free(to[i]);
  }
}

static void readers(void) {
  char* const digits = strcpy(fresh(3), "12");
  char* end = digits + 100;
  SHOW(strtol(digits, &end, 99) + (end - digits));
  SHOW(strtol(digits, &end, 0) + (end - digits));
  SHOW(strtod(digits + 2, &end) + (end - digits));
  char* const raw = memcpy(fresh(3), "a,c", 3);
  SHOW((strncmp(raw, "a,c", 3) == 0) + strnlen(raw, 3) + strspn(raw, "a") + strcspn(raw, ","));
  SHOW(strcmp(raw, "a,b and more") > 0 && strncasecmp("A,D", raw, 99) > 0);
  SHOW(offset(memchr(raw, 'c', SIZE_MAX)) + offset(strchr(raw, 'c')) + offset(strstr(raw, ",c")));
  SHOW(memcmp(raw + 3, raw, 0) == 0 && strncmp(raw + 3, "x", 0) == 0 && !memchr(raw + 3, 0, 0));
  SHOW(*strndup(raw, 3) + atoi(memcpy(raw, "7 x", 3)));
}

static void names(void) {
  SHOW(inet_pton(AF_INET6, "not an address", fresh(1)));
  SHOW(inet_pton(-1, "1.2.3.4", fresh(1)));
  SHOW(getentropy(fresh(1), 1000));
  SHOW(strerror_r(EDOM, fresh(1), 100) != object);
  SHOW(strftime(fresh(1), 100, "", &(struct tm){0}));
  SHOW(readlink("/", fresh(1), 100));
  SHOW(ttyname_r(-1, fresh(1), 100));
  SHOW(getgroups(0, fresh(1)));
  SHOW(confstr(-1, fresh(1), 100));
  SHOW(gethostname(fresh(HOST_NAME_MAX + 1), 1000));
  SHOW(getdomainname(fresh(HOST_NAME_MAX + 1), 1000));
  /* A file system without attributes fails these calls, with and without the checks. */
  const int file = open("attributes", O_RDWR | O_CREAT, 0600);
  fsetxattr(file, "user.a", "value", 5, 0);
  SHOW(getxattr("attributes", "user.a", fresh(5), 1000));
  SHOW(lgetxattr("attributes", "user.none", fresh(1), 1000));
  SHOW(flistxattr(file, fresh(500), 1000));
  EXPECT(dup2(file_with("fits\n\nend", 9), 0) == 0);
  SHOW(gets(fresh(5)) != NULL);
  SHOW(gets(fresh(1)) != NULL);
  SHOW(gets(fresh(4)) != NULL);
  SHOW(gets(object + 4) != NULL);
}

/* Texts whose last byte is the one given, in a locale where every byte is a character. */
static void last_bytes(void) {
  EXPECT(setlocale(LC_CTYPE, "latin1"));
  for (wchar_t letter = 0xfd; letter <= 0xff; letter++) {
    const wchar_t text[] = {'a', letter, 0}, bad[] = {'a', letter, 0x20ac, 0}, *rest = bad;
    SHOW(swscanf(text, L"%2c", fresh(2)));
    SHOW(swscanf(text, L"%*c%c", fresh(1)));
    SHOW(swscanf(text, L"%[^b]", fresh(3)));
    SHOW(wcstombs(fresh(2), bad, 100));
    SHOW(wcsrtombs(fresh(2), &rest, 100, NULL) + (rest - bad));
  }
}

/* Nothing but the calls themselves reaches the kernel, however generous their bounds are. */
static void sandbox(void) {
  struct sockaddr_in address;
  const int listener = loopback_socket(SOCK_STREAM, &address);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  EXPECT(listen(listener, 1) == 0 && connect(client, &address, sizeof address) == 0);
  const int server = accept(listener, NULL, NULL), file = file_with("0123456789", 10);
  EXPECT(write(client, "thrown away", 11) == 11 && pread(file, fresh(10), 100, 0) == 10);
#define ALLOW(name) \
  BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)
  struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), ALLOW(pread64),
                                 ALLOW(recvfrom), ALLOW(exit_group),
                                 BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
  const struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  for (size_t bound = 11; bound < INT_MAX; bound *= 3) EXPECT(pread(file, object, bound, 0) == 10);
  EXPECT(recv(server, object + 8, 11, MSG_TRUNC | MSG_WAITALL) == 11 && object[8] == '8');
  _exit(0);
}

void* old_memcpy(void*, const void*, size_t);
#ifdef __x86_64__
__asm__(".symver old_memcpy, memcpy@GLIBC_2.2.5");
#else
#define old_memcpy memmove
#endif

static void copies(void) {
  char* const gone = malloc(10);
  free(gone);
  SHOW(memcpy(gone, gone + 1, 0) == gone && memset(gone, 0, 0) == gone);
  SHOW(strncpy(gone, gone, 0) == gone && wmemcpy(NULL, NULL, 0) == NULL);
  SHOW(offset(strncat(strcpy(fresh(3), "ab"), gone, 0)));
  SHOW(read(file_with("", 0), gone, 0));
  for (int i = 0, *numbers = fresh(500); i < 125; i++) numbers[i] = i;
  SHOW(old_memcpy(object + 4, object, 496) == object + 4);

  /* Every mix of lengths and bounds, on objects that have no byte to spare. */
  for (size_t length = 0; length < 70; length += 1 + (length / 4)) {
    for (size_t bound = 0; bound < 70; bound += 1 + (bound / 3)) {
      const size_t taken = length < bound ? length : bound;
      const size_t size = length < bound ? length + 1 : bound;
      char* const text = memset(calloc(1, size), 's', taken);
      wchar_t* const wide = wmemset(calloc(sizeof *wide, size), L'w', taken);
      SHOW(offset(stpncpy(fresh(bound), text, bound)));
      SHOW(offset(strncat(strcpy(fresh(taken + 3), "ab"), text, bound)));
      SHOW(offset(wcpncpy(fresh(bound * sizeof *wide), wide, bound)));
      SHOW(wcsncat(wcscpy(fresh((taken + 2) * sizeof *wide), L"a"), wide, bound) != NULL);
      SHOW(offset(mempcpy(fresh(size), text, size)));
      if (size > taken) SHOW(offset(stpcpy(fresh(size), text)));
    }
  }
  SHOW(offset(strncat(strcpy(fresh(3), "a"), "b", SIZE_MAX)));
  SHOW(wcsncat(wcscpy(fresh(3 * sizeof(wchar_t)), L"a"), L"b", SIZE_MAX) != NULL);
}

static int silent[2];
static FILE* silent_stream;
static sigjmp_buf escape;

static void* wait_for_input(void* way) {
  char* const buffer = malloc(10);
  if (way == (void*)0) EXPECT(read(silent[0], buffer, 10) < 0);
  if (way == (void*)1) EXPECT(read(silent[0], buffer, 1 << 30) < 0);
  if (way == (void*)2) EXPECT(recv(silent[0], buffer, 1 << 30, 0) < 0);
  if (way == (void*)3) EXPECT(fgets(buffer, 100, silent_stream) == NULL);
  if (way == (void*)4) EXPECT(fread(buffer, 1, 100, silent_stream) == 0);
  return NULL;
}

static void leave(int signal) { siglongjmp(escape, signal); }

static long mapped_gib(void) {
  long pages = 0;
  EXPECT(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) == 1);
  return pages * getpagesize() >> 30;
}

static void interruptions(void) {
  EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, silent) == 0);
  silent_stream = fdopen(silent[0], "r");
  const long before = mapped_gib();
  for (intptr_t round = 0; round < 20; round++) {
    pthread_t thread;
    void* result = NULL;
    EXPECT(pthread_create(&thread, NULL, wait_for_input, (void*)(round % 5)) == 0);
    EXPECT(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    EXPECT(result == PTHREAD_CANCELED && ftrylockfile(silent_stream) == 0);
    funlockfile(silent_stream);
  }
  signal(SIGALRM, leave);
  for (volatile int round = 0; round < 5; round++) {
    if (sigsetjmp(escape, 1) != 0) continue;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    wait_for_input((void*)1);
  }
  printf("address space kept: %d\n", mapped_gib() - before > 2);
}

static void little_address_space(void) {
  const int file = file_with("0123456789", 10);
  fresh(10);
  EXPECT(setrlimit(RLIMIT_AS, &(struct rlimit){(mapped_gib() + 1) << 30, RLIM_INFINITY}) == 0);
  SHOW(read(file, object, INT_MAX));
}

int main(int argc, char** argv) {
#define PART(name)            \
  if (argc == 1) puts(#name); \
  if (argc == 2 && strcmp(argv[1], #name) == 0) name()
  PART(files);
  PART(direct_io);
  PART(datagrams);
  PART(loopback);
  PART(streams);
  PART(formats);
  PART(scans);
  PART(random_scans);
  PART(readers);
  PART(names);
  PART(last_bytes);
  PART(sandbox);
  PART(copies);
  PART(interruptions);
  PART(little_address_space);
  return 0;
}
