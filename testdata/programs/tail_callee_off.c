/* Each thread's callee is switched off in mid-call. One handler has ended in a tail call, and the other hangs.
   The argument is the path of fdr. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))
#define UNTRACED __attribute__((noinline, xray_never_instrument))

static pthread_barrier_t barrier;
static volatile int count;

FUNCTION void work(void) { pthread_barrier_wait(&barrier), pthread_barrier_wait(&barrier), count++; }
FUNCTION void handle_ended(void) { count++, work(); }
FUNCTION void handle_stuck(void) { work(), pause(), count++; }

UNTRACED static void *run(void *is_stuck) {
  is_stuck ? handle_stuck() : handle_ended();
  for (;;) pause();
}

UNTRACED int main(int argc, char **argv) {
  pthread_t thread;
  char command[4096];
  pthread_barrier_init(&barrier, NULL, 3);
  pthread_create(&thread, NULL, run, NULL);
  pthread_create(&thread, NULL, run, argv);
  pthread_barrier_wait(&barrier);
  snprintf(command, sizeof command, "'%s' ctl %d skip work", argv[1], getpid());
  if (system(command)) return 1;
  pthread_barrier_wait(&barrier);
  while (access("run.1.fdr", F_OK)) usleep(10000);
  usleep(300000);
}
