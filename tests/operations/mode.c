/* Prints the mode in force. */
#include <stdio.h>
#include <stickymalloc.h>

#ifdef DEFAULTS
const char* sticky_default_options(void) { return DEFAULTS; }
#endif

int main(void) { return printf("%s", sticky_mode()) < 0; }
