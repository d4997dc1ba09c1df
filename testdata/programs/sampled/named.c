/* Many threads with names of their own, one after another. */
#include "common.h"
#include <pthread.h>

static void *work(void *number) {
  char name[16];
  sprintf(name, "worker %ld", (long)number);
  pthread_setname_np(pthread_self(), name);
  spin(3000);
  return NULL;
}

int main(void) {
  for (long number = 0; number < 100; number++) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, work, (void *)number) && !pthread_join(thread, NULL));
  }
}
