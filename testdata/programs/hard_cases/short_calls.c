/* A few calls of 30 ms among very many short ones, for --min-duration 20ms. It ends in an open call. */
#include "common.h"
#include <unistd.h>

#ifdef __clang__
__attribute__((xray_always_instrument, xray_log_args(1)))
#endif
TRACED void leaf(long argument) { KEEP(argument); }
TRACED void quick(void) { leaf(1); leaf(2); }
TRACED void slow(void) { quick(); usleep(30000); quick(); }
TRACED void request(int is_slow) { quick(); if (is_slow) slow(); quick(); }
TRACED void watched(void) { usleep(2000); }
TRACED void last(void) { quick(); _exit(0); }

TRACED int main(void) {
  for (int i = 1; i <= 100000; i++) request(i % 20000 == 0);
  watched();
  last();
}
