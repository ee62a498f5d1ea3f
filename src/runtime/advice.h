// madvise on heap memory, which has to behave as it does on private memory without tags.
#pragma once

#include "os/compiler.h"

namespace sticky::runtime {

// Does what the program's call asks, by way of `next`.
using Madvise = int(void* start, size_t size, int advice);
int advise(void* pointer, size_t size, int advice, Madvise* next);

// MADV_WIPEONFORK clears a page's tags in the child. Neither call takes a lock.
void withdraw_advice_on_freed_pages();  // before fork
void retag_wiped_pages();               // in the child, before the program runs

}  // namespace sticky::runtime
