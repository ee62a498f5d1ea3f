/* startup COUNT [KEY=VALUE...] /PROGRAM [ARGUMENT...]: its median time in that environment. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"

static int ascending(const void* left, const void* right) {
  const double difference = *(const double*)left - *(const double*)right;
  return (difference > 0) - (difference < 0);
}

int main(int argc, char** argv) {
  int first = 2;
  while (first < argc && argv[first][0] != '/') first++;
  require(first < argc, "usage: startup COUNT [KEY=VALUE...] /PROGRAM [ARGUMENT...]");
  const size_t count = parse_count(argv[1]);
  char** environment = (char**)map_table((size_t)first * sizeof(char*));
  for (int i = 2; i < first; i++) environment[i - 2] = argv[i];
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);

  double* times = map_table(count * sizeof *times);
  for (size_t i = 0; i < count; i++) {
    const double start = now();
    pid_t child = 0;
    int status = 0;
    require(posix_spawn(&child, argv[first], &quiet, NULL, argv + first, environment) == 0 &&
                waitpid(child, &status, 0) == child && status == 0,
            argv[first]);
    times[i] = now() - start;
  }
  qsort(times, count, sizeof *times, ascending);
  print_figure("time", times[count / 2]);
  return 0;
}
