/* The stickymalloc API. Calls that can fail return 0, or -1 (NULL) with errno set. */
#ifndef STICKYMALLOC_H
#define STICKYMALLOC_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "1.2.3". */
const char* sticky_version(void);

/* The mode in force: "redzone", "mte", "alias", "targeted" or "off". */
const char* sticky_mode(void);

/* Bytes from p to the end of its object: 0 if that is freed, SIZE_MAX if it is not ours. */
size_t sticky_remaining(const void* p);

/* A program may define this to give options that STICKYMALLOC_OPTIONS overrides. It may be called
 * before any constructor, and must not allocate. */
__attribute__((visibility("default"))) const char* sticky_default_options(void);

/* An object apart from the ordinary heap; release it with free. Pass 0 for the default alignment,
 * and 0 for flags. */
void* sticky_isolated_alloc(size_t size, size_t alignment, unsigned flags);

/* Byte permissions. Once a range is shared, a thread in a compartment needs a grant to use it.
 * Compartments are numbered from 1, and each thread enters and leaves on its own. */
enum sticky_permission { STICKY_ACCESS_NONE, STICKY_ACCESS_READ, STICKY_ACCESS_READ_WRITE };
int sticky_share(void* p, size_t n);
int sticky_unshare(void* p, size_t n);
int sticky_grant(unsigned compartment, void* p, size_t n, enum sticky_permission permission);
int sticky_compartment_enter(unsigned compartment);
int sticky_compartment_leave(void);
/* The same from anywhere, also from inside a compartment. Only the inner one's rights are in force,
 * until pop goes back to where the thread was. */
int sticky_compartment_push(unsigned compartment);
int sticky_compartment_pop(void);

/* Buffer locks. Locking revokes every pointer to the object, also for free, and returns the one
 * that works. Unlocking takes that pointer and returns the first, which works again. */
void* sticky_buffer_lock(void* object);
void* sticky_buffer_unlock(void* locked);

/* Watchpoints. Each access to a watched range calls the function, and completes. */
typedef void sticky_watch_fn(const void* address, const void* pc, int is_write, void* context);
int sticky_watch(void* p, size_t n, sticky_watch_fn* callback, void* context);
int sticky_unwatch(void* p, size_t n);
/* Moves an object, as realloc would, to pages that it shares with no other. A watch on it then
 * disturbs nothing else. */
void* sticky_own_pages(void* object);

#ifdef __cplusplus
}
#endif

#endif
