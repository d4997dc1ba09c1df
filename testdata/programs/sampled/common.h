/* What the sampled programs share. Each prints lines of a function's name and the CPU time that it has used. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))
#define APART __attribute__((noipa))

static inline long cpu_time(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline __attribute__((always_inline)) void compute(long rounds) {
  for (unsigned long value = 1; rounds--; value = value * 3 + 1) __asm__ volatile("" : "+r"(value));
}

/* Returns the nanoseconds that it took. */
static inline __attribute__((always_inline)) long spin(long microseconds) {
  long start = cpu_time(), used;
  /* A busy kernel switches threads when they read this clock, and they then meet few ticks. */
  do compute(microseconds * 30);
  while ((used = cpu_time() - start) < microseconds * 1000);
  return used;
}

#define SPIN_AND_TELL(milliseconds) (printf("%s %ld\n", __func__, spin(milliseconds * 1000)), fflush(stdout))
