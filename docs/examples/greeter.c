// A small server with three bugs, for docs/operations.md.
//   greeter PORT [threads] [daemon]   serves each client in a process, or in a thread
//   greeter PORT ask LINE...          is the client
// "NAME text" overflows if the text is long. After "QUIT", "WHO" reads the freed session and
// another "QUIT" frees it again.
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct session {
  long number;
  char role[40];
};

static void greet(int client, const char* text) {
  char* name = malloc(32);
  size_t length = 0;
  for (; text[length] > ' '; length++) name[length] = text[length];
  dprintf(client, "hello %.*s\n", (int)length, name);
  free(name);
}

static void* serve(void* argument) {
  const int client = (int)(long)argument;
  FILE* requests = fdopen(client, "r");
  struct session* session = malloc(sizeof *session);
  *session = (struct session){.number = client, .role = "guest"};
  int has_quit = 0;
  for (char line[16384]; fgets(line, sizeof line, requests) != NULL;) {
    if (strncmp(line, "NAME ", 5) == 0) greet(client, line + 5);
    if (strcmp(line, "WHO\n") == 0) dprintf(client, "%s\n", session->role);
    if (strcmp(line, "QUIT\n") == 0) {
      free(session);
      has_quit = 1;
      dprintf(client, "bye\n");
    }
  }
  if (!has_quit) free(session);
  fclose(requests);
  return NULL;
}

// Fails if the server gives no answer.
static int ask(int server, const struct sockaddr* address, char** lines) {
  if (connect(server, address, sizeof(struct sockaddr_in)) != 0) return 2;
  for (; *lines != NULL; lines++) dprintf(server, "%s\n", *lines);
  shutdown(server, SHUT_WR);
  FILE* answers = fdopen(server, "r");
  int count = 0;
  for (int letter; (letter = getc(answers)) != EOF; count++) putchar(letter);
  return count == 0;
}

// Prints the daemon's process id.
static void become_daemon(void) {
  if (daemon(0, 1) != 0) exit(1);
  dprintf(1, "%d\n", getpid());
  const int nothing = open("/dev/null", O_RDWR);
  for (int stream = 0; stream < 3; stream++) dup2(nothing, stream);
}

static int has_word(char** words, const char* wanted) {
  while (*words != NULL && strcmp(*words, wanted) != 0) words++;
  return *words != NULL;
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const struct sockaddr_in address = {.sin_family = AF_INET,
                                      .sin_port = htons(atoi(argv[1])),
                                      .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  const int own = socket(AF_INET, SOCK_STREAM, 0);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_IGN);
  if (has_word(argv, "ask")) return ask(own, (const struct sockaddr*)&address, argv + 3);

  setsockopt(own, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  if (bind(own, (const struct sockaddr*)&address, sizeof address) != 0 || listen(own, 16) != 0) {
    perror("greeter");
    return 1;
  }
  if (has_word(argv, "daemon")) become_daemon();
  for (long client; (client = accept(own, NULL, NULL)) >= 0;) {
    pthread_t thread;
    if (has_word(argv, "threads")) {
      if (pthread_create(&thread, NULL, serve, (void*)client) == 0) pthread_detach(thread);
    } else if (fork() == 0) {
      close(own);
      serve((void*)client);
      return 0;
    } else {
      close((int)client);
    }
  }
  return 1;
}
