/* backtrace fdr|glibc simple|mutual COUNT: takes COUNT backtraces of 20 frames, and prints the nanoseconds of one. */
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FRAMES 20
#define FUNCTION __attribute__((noinline, disable_tail_calls))

/* `fdr record` supplies it. */
void fdr_backtrace(void) __attribute__((weak));

static int ours, found;
static long count;
static void *frames[64];

static double nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e9 + now.tv_nsec;
}

FUNCTION void measure(void) {
  found = backtrace(frames, 64);
  double start = nanoseconds();
  for (long i = 0; i < count; i++) {
    if (ours) fdr_backtrace(); else backtrace(frames, 64);
  }
  if (count) printf("%.1f\n", (nanoseconds() - start) / count);
}

FUNCTION void simple(int n) { n ? simple(n - 1) : measure(); }

FUNCTION void pong(int n);
FUNCTION void ping(int n) { n ? pong(n - 1) : measure(); }
FUNCTION void pong(int n) { n ? ping(n - 1) : measure(); }

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  void (*descend)(int) = strcmp(argv[2], "simple") ? ping : simple;
  ours = !strcmp(argv[1], "fdr");
  descend(0);
  count = atol(argv[3]);
  descend(FRAMES - found);
  return found != FRAMES;
}
