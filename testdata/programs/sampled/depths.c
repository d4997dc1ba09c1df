/* Works under 24 KiB of stack, under 200 KiB, and in the vdso. */
#include "common.h"
#include <string.h>

APART static void under_little(void) { spin(100000); }
APART static void under_much(void) { spin(100000); }

APART static void descend(int frames, void (*work)(void)) {
  char room[1000];
  memset(room, frames, sizeof room);
  frames > 1 ? descend(frames - 1, work) : work();
  __asm__ volatile("" : : "r"(room) : "memory");
}

APART static void telling_time(void) {
  struct timespec time;
  for (int round = 0; round < 3000000; round++) clock_gettime(CLOCK_MONOTONIC, &time);
}

int main(void) {
  descend(24, under_little);
  descend(200, under_much);
  telling_time();
}
