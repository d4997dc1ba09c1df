// Five rounds of 100 requests, of which one is slow. Each request takes as many steps as the first argument says.
// With a second argument NAME, each round waits for a new snapshot NAME.1.fdr, NAME.2.fdr and so on.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef PAUSE_US
#define PAUSE_US 300000
#endif

__attribute__((noinline)) void step(void) { __asm__ volatile(""); }

__attribute__((noinline)) void request(int steps, int is_slow) {
    for (int i = 0; i < steps; i++) step();
    if (is_slow) usleep(60000);
}

__attribute__((no_instrument_function)) static int count_snapshots(const char *name) {
    for (int count = 0;; count++) {
        char path[256];
        snprintf(path, sizeof path, "%s.%d.fdr", name, count + 1);
        if (access(path, F_OK) != 0) return count;
    }
}

int main(int argc, char **argv) {
    for (int round = 0; round < 5; round++) {
        int before = argc > 2 ? count_snapshots(argv[2]) : 0;
        for (int i = 0; i < 100; i++) request(atoi(argv[1]), i == 50);
        for (int polls = 0; argc > 2 && count_snapshots(argv[2]) == before; polls++) {
            if (polls == 6000) return 1;
            usleep(10000);
        }
        usleep(PAUSE_US);
    }
}
