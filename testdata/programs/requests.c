// Serves quick requests, with slow ones planted among them, while other threads flood the ring.
//
// usage: requests SLOW_REQUESTS MILLISECONDS_BETWEEN FLOODING_THREADS STEPS_IN_A_SLOW_ONE
// The very last request is a slow one. A slow request sleeps first, and floods only afterwards.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define TRACED __attribute__((noinline))

static atomic_int may_flood;

TRACED void step(void) { __asm__ volatile(""); }
TRACED void noise(void) { __asm__ volatile(""); }

TRACED void wait_for_disk(void) {
  usleep(500000);
  __asm__ volatile("");
}

TRACED void handle_request(int is_slow, int steps) {
  if (is_slow) wait_for_disk();
  for (int i = 0; i < steps; i++) step();
  __asm__ volatile("");
}

static void *flood(void *unused) {
  for (;;) {
    if (may_flood) noise();
    else usleep(100);
  }
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 5) return 2;
  int slow = atoi(argv[1]), between = atoi(argv[2]), floods = atoi(argv[3]), steps = atoi(argv[4]);
  pthread_t thread;
  for (int i = 0; i < floods; i++) pthread_create(&thread, NULL, flood, NULL);
  for (int i = 0; i < slow; i++) {
    usleep(between * 1000);
    may_flood = 0;
    usleep(20000);
    for (int quick = 0; quick < 20; quick++) handle_request(0, 3);
    handle_request(1, steps);
    may_flood = 1;
    // This thread wraps a small ring too, sooner than any watcher can look.
    for (int calls = 0; floods && calls < 50000; calls++) noise();
  }
  return 0;
}
