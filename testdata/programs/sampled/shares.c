/* Three functions, one of which works in the kernel, take turns far more often than samples are taken. */
#include "common.h"
#include <fcntl.h>
#include <unistd.h>

static char buffer[1 << 20];

APART static void heavy(long turn) { compute(turn * 3); }
APART static void light(long turn) { compute(turn); }
APART static void reading(int file, long turn) { CHECK(read(file, buffer, turn) > 0); }

int main(void) {
  int file = open("/dev/urandom", O_RDONLY);
  long used[3] = {0}, before = cpu_time(), now;
  while (before < 2000000000) {
    for (int which = 0; which < 3; which++, before = now) {
      long turn = 20000 + rand() % 100000;
      which == 0 ? heavy(turn) : which == 1 ? reading(file, turn / 2) : light(turn);
      used[which] += (now = cpu_time()) - before;
    }
  }
  printf("heavy %ld\nreading %ld\nlight %ld\n", used[0], used[1], used[2]);
}
