/* Threads that are shorter than a period. It prints the CPU time of all of them. */
#include "common.h"
#include <pthread.h>

static long used;

static void *brief(void *unused) {
  used += spin(700);
  return NULL;
}

int main(void) {
  for (int round = 0; round < 600; round++) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, brief, NULL) && !pthread_join(thread, NULL));
  }
  printf("brief %ld\n", used);
}
