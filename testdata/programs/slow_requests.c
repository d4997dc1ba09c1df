// Five rounds of 100 requests, of which one is slow. Each request takes as many steps as the argument says.
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline)) void step(void) { __asm__ volatile(""); }

__attribute__((noinline)) void request(int steps, int is_slow) {
    for (int i = 0; i < steps; i++) step();
    if (is_slow) usleep(60000);
}

int main(int argc, char **argv) {
    for (int i = 0; i < 500; i++) {
        request(atoi(argv[1]), i % 100 == 50);
        if (i % 100 == 99) usleep(300000);
    }
}
