/* A timer's handler makes so many calls that it would outlast its period if each took the slow path. Prints all calls. */
#include "common.h"
#include <signal.h>
#include <unistd.h>

#define CALLS 5000

static volatile long signals;

TRACED void leaf(void) { KEEP(0); }

UNTRACED static void handler(int signal) {
  for (int i = 0; i < CALLS; i++) leaf();
  signals++;
}

UNTRACED int main(void) {
  long calls = 0;
  signal(SIGALRM, handler);
  ualarm(4000, 4000);
  for (; signals < 40; calls++) leaf();
  signal(SIGALRM, SIG_IGN);
  printf("%ld\n", calls + signals * CALLS);
}
