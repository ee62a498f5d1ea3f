/* Asks for a profile in its current folder, and prints whether it runs with privileges. */
#include <stdio.h>
#include <stickymalloc.h>
#include <sys/auxv.h>

const char* sticky_default_options(void) { return "profile=profiles"; }

int main(void) { return printf("%lu", getauxval(AT_SECURE)) < 0; }
