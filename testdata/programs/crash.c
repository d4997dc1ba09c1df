/* Makes 1,000 calls on each of two threads, and then dies in mid-call.
 * usage: crash segv|abort|_exit|kill|kill-both */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TRACED __attribute__((noinline))
#define KEEP() __asm__ volatile("" ::: "memory")

static sem_t parked;

TRACED void step(void) { KEEP(); }

TRACED void wait_for_work(void) {
  sem_post(&parked);
  for (;;) pause();
}

TRACED void *worker(void *unused) {
  for (int i = 0; i < 1000; i++) step();
  wait_for_work();
  return unused;
}

TRACED void die(const char *how) {
  if (!strcmp(how, "segv")) *(volatile int *)0 = 0;
  if (!strcmp(how, "abort")) abort();
  if (!strcmp(how, "_exit")) _exit(9);
  if (!strcmp(how, "kill-both")) kill(getppid(), SIGKILL);
  raise(SIGKILL);
  KEEP();
}

TRACED void serve(const char *how) {
  for (int i = 0; i < 1000; i++) step();
  die(how);
  KEEP();
}

int main(int argc, char **argv) {
  pthread_t thread;
  sem_init(&parked, 0, 0);
  pthread_create(&thread, 0, worker, 0);
  sem_wait(&parked);
  serve(argv[argc - 1]);
  return 0;
}
