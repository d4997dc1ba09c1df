/* Handlers that end in tail calls. Each is quick a thousand times, and then its callee takes 300 ms. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))
#define UNTRACED __attribute__((noinline, xray_never_instrument))

static volatile int count;

UNTRACED static void spin(int ms) {
  struct timespec start, now;
  clock_gettime(CLOCK_MONOTONIC, &start);
  do clock_gettime(CLOCK_MONOTONIC, &now);
  while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < ms);
}

FUNCTION void work(int ms) { spin(ms), count++; }
FUNCTION void relay(int ms) { count++, work(ms); }
UNTRACED void doze(int ms) {
  if (ms) usleep(ms * 1000);
  count++;
}
void (*volatile pointer)(int) = work;

FUNCTION void handle_direct(int ms) { count++, work(ms); }
FUNCTION void handle_chain(int ms) { count++, relay(ms); }
FUNCTION void handle_pointer(int ms) { count++, pointer(ms); }
FUNCTION void handle_untraced(int ms) { count++, doze(ms); }
FUNCTION void handle_libc(int ms) {
  if (ms) usleep(ms * 1000);
}
/* It is never slow, though slow functions follow it from the same place. */
FUNCTION void handle_innocent(int ms) { srand(ms); }
void (*volatile table[])(int) = {handle_innocent, work, handle_innocent, doze};
static volatile int entries = 4;

int main(void) {
  for (int round = 1000; round >= 0; round--) {
    int ms = round ? 0 : 300;
    handle_direct(ms), handle_chain(ms), handle_pointer(ms), handle_untraced(ms), handle_libc(ms);
#pragma nounroll
    for (int i = 0; i < entries; i++) table[i](ms);
    handle_innocent(ms), doze(ms);
  }
}
