// Makes a known number of calls on several threads, in rounds.
//
// usage: rounds THREADS CALLS_EACH ROUNDS [pause]
// With `pause`, it prints a line and reads one before each round. The last round ends in `late`.
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TRACED __attribute__((noinline))

static long calls;

TRACED void step(void) { __asm__ volatile("" ::: "memory"); }

TRACED void late(void) {
  usleep(60000);
  __asm__ volatile("");
}

TRACED void *work(void *unused) {
  errno = 1234;
  for (long i = 0; i < calls; i++) step();
  if (errno != 1234) abort();
  return unused;
}

int main(int argc, char **argv) {
  if (argc < 4) return 2;
  int threads = atoi(argv[1]), rounds = atoi(argv[3]);
  pthread_t running[64];
  calls = atol(argv[2]);
  for (int round = 0; round < rounds; round++) {
    if (argc > 4) {
      puts("ready");
      fflush(stdout);
      getchar();
    }
    for (int i = 0; i < threads; i++) pthread_create(&running[i], NULL, work, NULL);
    for (int i = 0; i < threads; i++) pthread_join(running[i], NULL);
  }
  late();
  puts("done");
  return 0;
}
