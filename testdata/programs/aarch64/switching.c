/* Three threads run through sleds. For each line of its input, it waits until each has gone round, and
 * says whether `inner` has its sled switched on. */
#include "../hard_cases/common.h"
#include <pthread.h>
#include <unistd.h>

#define BRANCH_OVER_SLED 0x14000008

static volatile long one = 1;
static _Atomic long rounds[3];

TRACED long inner(long x) { return x + one; }
TRACED long outer(long x) { return inner(inner(x)) * one; }
__attribute__((noinline)) long tail(long x) { return outer(x); }
TRACED long descend(long depth) { return depth ? descend(depth - 1) * one + one : tail(0); }

UNTRACED static void *spin(void *own) {
  for (_Atomic long *round = own;; ++*round) {
    CHECK(descend(*round % 7) == *round % 7 + 2);
    if (*round % 16 == 0) usleep(500);
  }
}

UNTRACED int main(void) {
  pthread_t thread;
  for (int i = 0; i < 3; i++) pthread_create(&thread, NULL, spin, &rounds[i]);
  while (getchar() != EOF) {
    for (int i = 0; i < 3; i++)
      for (long until = rounds[i] + 2; rounds[i] < until;) usleep(100);
    puts(*(volatile unsigned *)inner == BRANCH_OVER_SLED ? "off" : "on");
    fflush(stdout);
  }
}
