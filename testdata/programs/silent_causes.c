// Each request calls `step` so often that a budget switches it off. One of them then computes for long,
// or, if there is an argument, sleeps.
#include <unistd.h>

static volatile long sum;

__attribute__((noinline)) void step(long i) { sum += i; }

__attribute__((noinline)) void scan(void) {
  for (long i = 0; i < 10000000; i++) step(i);
}

__attribute__((noinline)) void request(int scans, int sleeps) {
  for (long i = 0; i < 20000; i++) step(i);
  if (scans) scan();
  if (sleeps) usleep(500000);
}

int main(int argc, char **argv) {
  for (int i = 0; i < 1000; i++) request(0, 0);
  request(argc == 1, argc > 1);
  return 0;
}
