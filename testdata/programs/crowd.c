/* usage: crowd idle|short|children|deep|zombies COUNT CALLS [LAST_CALLS]
 * The first thread works, then so many others each make so many calls, and then a last thread works and has a slow call. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))
#define UNTRACED __attribute__((no_instrument_function))

static int calls, stays, last_calls = 20000;
static sem_t ready;

TRACED void first(void) {}
TRACED void other(void) {}
TRACED void last(void) {}
TRACED void slow(void) {
  for (int i = 0; i < last_calls; i++) last();
  usleep(20000);
}

UNTRACED static void *one_of_many(void *unused) {
  for (int i = 0; i < calls; i++) other();
  sem_post(&ready);
  while (stays) pause();
  return unused;
}

TRACED void nest(int depth, int children) {
  if (depth > 1) nest(depth - 1, children);
  else
    while (children--) {
      if (!fork()) one_of_many(0), _exit(0);
      wait(0);
    }
}

UNTRACED static void *latecomer(void *unused) {
  slow();
  return unused;
}

UNTRACED int main(int count, char **words) {
  pthread_attr_t small;
  pthread_t thread;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 64 << 10);
  calls = atoi(words[3]), stays = !strcmp(words[1], "idle");
  if (count > 4) last_calls = atoi(words[4]);
  for (int i = 0; i < 20000; i++) first();
  if (!strcmp(words[1], "deep")) return nest(100, atoi(words[2])), 0;
  for (int left = atoi(words[2]); left--;) {
    if (stays || !strcmp(words[1], "short")) {
      if (pthread_create(&thread, &small, one_of_many, 0) || (stays ? sem_wait(&ready) : pthread_join(thread, 0))) abort();
      continue;
    }
    siginfo_t ending;
    pid_t child = fork();
    if (!child) one_of_many(0), _exit(0);
    waitid(P_PID, child, &ending, WEXITED | (strcmp(words[1], "zombies") ? 0 : WNOWAIT));
    usleep(200);
  }
  return pthread_create(&thread, 0, latecomer, 0) || pthread_join(thread, 0);
}
