/* Reads the clock as often as calls.c has events, and does nothing else.
 * usage: rdtsc THREADS REQUESTS */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <x86intrin.h>

static long events;

static void *worker(void *unused) {
  for (long i = events; i > 0; i--) __asm__ volatile("" ::"r"(__rdtsc()));
  return unused;
}

static double seconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
  if (argc != 3) return fprintf(stderr, "usage: rdtsc THREADS REQUESTS\n"), 2;
  int threads = atoi(argv[1]);
  events = atol(argv[2]) * 128;
  pthread_t *ids = calloc(threads, sizeof *ids);
  double start = seconds();
  for (int i = 0; i < threads; i++) pthread_create(&ids[i], 0, worker, 0);
  for (int i = 0; i < threads; i++) pthread_join(ids[i], 0);
  printf("%.2f ns/event\n", (seconds() - start) * 1e9 / events);
  return 0;
}
