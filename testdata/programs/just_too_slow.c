// just_too_slow: fills the ring, so that a snapshot takes long, and then serves requests without a pause.
// Of those, 100 sleep for 10 ms, and the others take some microseconds.
#include <unistd.h>

__attribute__((noinline)) void step(void) { asm volatile(""); }
__attribute__((noinline)) void quick_request(void) {
    for (volatile int i = 0; i < 5000; i++) {}
}
__attribute__((noinline)) void slow_request(void) { usleep(10000); }

int main(void) {
    for (int i = 0; i < 300000; i++) step();
    for (int i = 0; i < 100; i++) {
        slow_request();
        for (int j = 0; j < 200; j++) quick_request();
    }
}
