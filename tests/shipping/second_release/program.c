/* usage: program [scope|return|freed|read]
 * With no argument it is correct. With one it uses an object that has ended in that way, or has
 * strlen read past a block. */
#include <stdlib.h>
#include <stickymalloc.h>
#include <string.h>

#define APART __attribute__((noinline))

static const char* mistake = "";
static volatile char* volatile kept;

APART static int makes(const char* kind) { return strcmp(mistake, kind) == 0; }
APART void poke(volatile char* object) { (kept = object)[0] = 1; }

APART static void end_a_scope(void) {
  {
    char inner[16];
    poke(inner);
  }
  if (makes("scope")) poke(kept);
}

int main(int count, char** words) {
  if (count > 1) mistake = words[1];
  end_a_scope();
  if (makes("return")) poke(kept);
  char* volatile text = memset(malloc(16), 'x', 16);
  if (!makes("read")) text[15] = 0;
  if (strlen(text) != 15) return 1;
  text = sticky_own_pages(text);
  if (text == NULL || sticky_compartment_push(1) != 0 || sticky_compartment_pop() != 0) return 1;
  free(text);
  text = malloc(16);
  free(text);
  if (makes("freed")) poke(text);
  return 0;
}
