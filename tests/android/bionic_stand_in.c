/* Built as libc.so, on top of glibc: the ways of bionic that the library relies on. Its marked
 * pointers can be passed about, but on x86-64 not used. */
#include <stdarg.h>
#include <stdint.h>

#include "libc/expect.h"

void* __libc_malloc(size_t);
void __libc_free(void*);

static const uintptr_t kMark = (uintptr_t)0xb4 << 56;

void* malloc(size_t size) { return (void*)((uintptr_t)__libc_malloc(size) | kMark); }

void free(void* block) {
  EXPECT(((uintptr_t)block ^ kMark) >> 56 == 0);
  dprintf(1, "libc frees a marked block\n");
  __libc_free((void*)((uintptr_t)block ^ kMark));
}

int mallopt(int option, int value) { return dprintf(1, "libc sets %d to %d\n", option, value) > 0; }

void syslog(int priority, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  dprintf(1, "logcat %d: ", priority);
  vdprintf(1, format, arguments);
  dprintf(1, "\n");
  va_end(arguments);
}

void android_set_abort_message(const char* message) { dprintf(1, "abort message: %s\n", message); }

void* marked_block(size_t size) __attribute__((alias("malloc")));

/* bionic allocates before any other constructor runs. */
__attribute__((constructor)) static void start(void) { EXPECT(malloc(1) != NULL); }
