/* Cancels threads while they are sampled. Each must end just where it would anyway. */
#include "common.h"
#include <pthread.h>
#include <unistd.h>

static volatile int has_spun;

static void *at_any_time(void *unused) {
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
  for (;;) compute(1000);
}

static void *when_asked(void *unused) {
  pthread_cancel(pthread_self());
  spin(5000);
  has_spun = 1;
  pthread_testcancel();
  return NULL;
}

int main(void) {
  pthread_t thread;
  void *result;
  for (int round = 0; round < 20; round++) {
    has_spun = 0;
    CHECK(!pthread_create(&thread, NULL, when_asked, NULL));
    if (round % 2) pthread_cancel(thread);
    CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED && has_spun);
  }
  for (int round = 0; round < 200; round++) {
    CHECK(!pthread_create(&thread, NULL, at_any_time, NULL));
    usleep(2000);
    CHECK(!pthread_cancel(thread) && !pthread_join(thread, &result) && result == PTHREAD_CANCELED);
  }
}
