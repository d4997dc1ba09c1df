/* Does the same small piece of work again and again, 20 frames deep, for a second of wall time. It prints the time
 * that all pieces took, in per cent above what they would have taken at the median of their neighbours.
 * Comparing whole runs could not show a cost of 1%: a machine's speed drifts by more than that. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PIECES = 2000, WORDS = 4096 };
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
  static long times[PIECES];
  long taken = 0, undisturbed = 0;
  for (unsigned long value = 1; taken < 1000000000;) {
    long before = now();
    for (int piece = 0; piece < PIECES; before += times[piece++]) {
      value = descend(value, 20);
      taken += times[piece] = now() - before;
    }
    qsort(times, PIECES, sizeof *times, ascending);
    undisturbed += times[PIECES / 2] * PIECES;
  }
  printf("%.4f\n", 100.0 * (taken - undisturbed) / undisturbed);
}
