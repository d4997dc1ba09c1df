/* usage: worker crash|exit|_exit|exec|exec-crash|thread-exit
 * A child ends in that way, and its parent exits with 0. Before a crash, another thread names the one that crashes. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static sem_t started, named;

static void *crash(void *unused) {
  sem_post(&started);
  sem_wait(&named);
  raise(SIGSEGV);
  return unused;
}

__attribute__((no_instrument_function)) static void *quit(void *unused) { exit(0); }

__attribute__((noipa)) void work(const char *how) {
  pthread_t thread;
  if (!strcmp(how, "exit")) exit(0);
  if (!strcmp(how, "_exit")) _exit(0);
  if (!strcmp(how, "exec")) execlp("true", "true", NULL);
  if (!strcmp(how, "exec-crash")) execl("/proc/self/exe", "worker", "crash", "alone", NULL);
  if (!strcmp(how, "thread-exit")) pthread_create(&thread, 0, quit, 0), pause();
  execl("/no/such/program", "none", NULL);
  pthread_create(&thread, 0, crash, 0);
  sem_wait(&started);
  pthread_setname_np(thread, "worker-7");
  sem_post(&named);
  pause();
}

int main(int count, char **words) {
  if (count > 2 || !fork()) work(words[1]);
  wait(0);
}
