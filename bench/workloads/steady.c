/* Does the same small piece of work again and again, 20 frames deep, for a second of wall time. For each stretch
 * of some milliseconds, it finds the time lost to interruptions: the excess of the pieces that took over twice the
 * median. It prints the median stretch's loss, in per cent. Whole runs differ by more than the 1% that is to be
 * measured, but this misses any slowness that lingers after an interruption, as from a colder cache. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PIECES = 4000, STRETCHES = 10000, WORDS = 4096 };
static unsigned long table[WORDS];

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

__attribute__((noinline)) static unsigned long descend(unsigned long value, int depth) {
  for (int round = 0; round < 100; round++) value = (table[value >> 52] += value) * 0x9E3779B97F4A7C15u + 1;
  if (depth > 1) value = descend(value, depth - 1);
  __asm__ volatile("" : "+r"(value));
  return value;
}

static int ascending(const void *left, const void *right) {
  return (*(const long *)left > *(const long *)right) - (*(const long *)left < *(const long *)right);
}

int main(void) {
  static long times[PIECES], millionths_lost[STRETCHES];
  long end = now() + 1000000000, stretches = 0;
  for (unsigned long value = 1; now() < end && stretches < STRETCHES;) {
    long before = now(), taken = 0;
    for (int piece = 0; piece < PIECES; before += times[piece++]) {
      value = descend(value, 20);
      taken += times[piece] = now() - before;
    }
    qsort(times, PIECES, sizeof *times, ascending);
    long median = times[PIECES / 2], lost = 0;
    for (int piece = PIECES - 1; times[piece] > 2 * median; piece--) lost += times[piece] - median;
    millionths_lost[stretches++] = lost * 1000000 / (taken - lost);
  }
  qsort(millionths_lost, stretches, sizeof *millionths_lost, ascending);
  printf("%.4f\n", millionths_lost[stretches / 2] / 1e4);
}
