// In each round, a signal for another purpose ends a long wait, and the awaited one comes as soon as the thread waits again.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { ROUNDS = 40 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static atomic_int waits;

static void signal_wait(int number, int delay) {
  while (waits != number) {}
  if (delay) usleep(delay);
  while (pthread_mutex_trylock(&lock)) {}
  pthread_mutex_unlock(&lock);
  pthread_cond_signal(&changed);
}

static void *signaller(void *unused) {
  for (int wait = 1; wait <= 2 * ROUNDS; wait++) signal_wait(wait, wait % 2 * 1000);
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, signaller, 0);
  pthread_mutex_lock(&lock);
  while (waits++ < 2 * ROUNDS) pthread_cond_wait(&changed, &lock);
  return pthread_join(thread, 0);
}
