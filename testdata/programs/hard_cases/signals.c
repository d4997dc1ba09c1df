/* A timer interrupts traced code thousands of times a second, with a handler that is traced too.
 * usage: signals return|jump own|heap|local
 * The handler returns or jumps out, on the thread's own stack or on a signal stack. Prints the
 * signals, and the calls of `work` that were begun and that returned. */
#include "common.h"
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#ifndef SIGNALS
#define SIGNALS 1000
#define MICROSECONDS 50
#endif

static volatile long signals, begun, returned;
static volatile int jumps;
static sigjmp_buf target;

TRACED void leaf(void) { KEEP(0); }
TRACED void work(void) { leaf(); leaf(); }
TRACED void in_handler(void) { KEEP(0); }
TRACED void afterwards(void) { KEEP(0); }

TRACED void handler(int signal) {
  in_handler();
  in_handler();
  signals++;
  if (jumps) siglongjmp(target, 1);
}

UNTRACED static void set_timer(long microseconds) {
  setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, 0);
}

TRACED void loop(void) {
  if (!sigsetjmp(target, 1)) set_timer(MICROSECONDS);
  while (signals < SIGNALS) begun++, work(), returned++;
  jumps = 0;
  signal(SIGALRM, SIG_IGN);
  set_timer(0);
  for (int i = 0; i < 10000; i++) afterwards();
}

UNTRACED int main(int argc, char **argv) {
  char local[1 << 16];
  stack_t stack = {.ss_sp = strcmp(argv[2], "local") ? malloc(sizeof local) : local, .ss_size = sizeof local};
  if (strcmp(argv[2], "own")) CHECK(!sigaltstack(&stack, 0));
  jumps = !strcmp(argv[1], "jump");
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, 0);
  loop();
  printf("%ld %ld %ld\n", signals, begun, returned);
}
