// just_too_slow: fills the ring, so that a snapshot takes long, and then serves requests without a pause.
// Of those, 100 sleep for 10 ms, and the others take some microseconds.
// just_too_slow busy: only 10 sleep, and it is on a CPU for most of the time.
#include <unistd.h>

__attribute__((noinline)) void step(void) { asm volatile(""); }
__attribute__((noinline)) void quick_request(void) {
    for (volatile int i = 0; i < 5000; i++) {}
}
__attribute__((noinline)) void slow_request(void) { usleep(10000); }

int main(int argc, char **argv) {
    for (int i = 0; i < 300000; i++) step();
    int rounds = argc > 1 ? 10 : 100, quick = argc > 1 ? 10000 : 200;
    for (int i = 0; i < rounds; i++) {
        slow_request();
        for (int j = 0; j < quick; j++) quick_request();
    }
}
