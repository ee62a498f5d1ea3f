/* A use after free that decides which function the program calls.
 *
 *   cc -g -fno-builtin hijack.c -o hijack
 *   ./hijack                                 # "the message chose what was called"
 *   stickymalloc run -- ./hijack             # the same: reuse is only delayed
 *   stickymalloc run -o sweep=1 -- ./hijack  # a use-after-free report
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct session {
  void (*on_timeout)(void);
  char user[40];
};

/* As large as a session, and it begins with bytes that its sender picks. */
struct message {
  char text[sizeof(struct session)];
};

enum { kMessages = 200000 };

/* Not static, so that the compiler takes nothing in this small program for granted. */
struct session* timer_target;
struct message* inbox[kMessages];

static void say_goodbye(void) { puts("the session timed out"); }
static void never_called(void) { puts("the message chose what was called"); }

/* The bug: the timer still points to the session. */
static void log_out(struct session* session) { free(session); }

static void receive_messages(void) {
  void (*const chosen)(void) = never_called;
  for (int i = 0; i < kMessages; i++) {
    inbox[i] = malloc(sizeof(struct message));
    if (inbox[i] == NULL) exit(1);
    memcpy(inbox[i]->text, &chosen, sizeof chosen);
  }
}

/* The copy is a checked call, so the report names the freed object. */
static void fire_timer(void) {
  struct session expired;
  memcpy(&expired, timer_target, sizeof expired);
  expired.on_timeout();
}

int main(void) {
  struct session* session = calloc(1, sizeof *session);
  if (session == NULL) return 1;
  session->on_timeout = say_goodbye;
  timer_target = session;
  log_out(session);
  receive_messages();
  fire_timer();
}
