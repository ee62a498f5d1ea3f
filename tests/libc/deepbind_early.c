/* A library that finds libc's own malloc before ours has started. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

void* (*early_malloc)(size_t);

__attribute__((constructor)) static void start(void) { early_malloc = dlsym(RTLD_NEXT, "malloc"); }
