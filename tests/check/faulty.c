/* faulty STEP...: takes each step in turn, and prints "done". */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static volatile char sink;
static char* volatile object;

static NOINLINE void allocate(size_t size) { object = malloc(size); /* line: allocate */ }
static NOINLINE void release(void) { free(object); /* line: release */ }
static NOINLINE void read_at(long index) { sink = object[index]; /* line: read */ }

static NOINLINE void lose_some(void) {
  for (volatile int i = 0; i < 50; i++) object = malloc(100); /* line: lose */
  object = NULL;
}

static void read_beside(size_t size, long index) {
  allocate(size);
  read_at(index);
  release();
}

static void read_freed(size_t size) {
  allocate(size);
  release();
  read_at(0);
}

static void read_past_one_of_many(void) {
  static char* many[10000];
  for (int i = 0; i < 10000; i++) many[i] = malloc(32);
  read_beside(32, 32);
  for (int i = 0; i < 10000; i++) free(many[i]);
}

static void measure_unterminated(void) {
  allocate(5);
  memset(object, 'x', 5);
  sink = (char)strlen(object);
  release();
}

static void damage_kept_object(void) {
  allocate(5);
  object[5] = 0;
}

static void say_ready_and_wait(void) {
  puts("ready");
  fflush(stdout);
  pause();
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) {
#define IS(step) (strcmp(argv[i], step) == 0)
    if (IS("overflow")) read_beside(32, 32);
    if (IS("underflow")) read_beside(32, -1);
    if (IS("large-underflow")) read_beside(1000000, -1);
    if (IS("freed")) read_freed(32);
    if (IS("late")) read_past_one_of_many();
    if (IS("unterminated")) measure_unterminated();
    if (IS("kept")) damage_kept_object();
    if (IS("leak")) lose_some();
    if (IS("no-files")) setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
    if (IS("wait")) say_ready_and_wait();
    if (IS("fail")) return 3;
    if (IS("die")) raise(SIGUSR1);
  }
  puts("done");
}
