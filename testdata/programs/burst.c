// With its parent stopped, it makes a slow call and then a slower one that is larger than the ring.
#include <signal.h>
#include <unistd.h>

__attribute__((noinline)) void step(void) { __asm__ volatile(""); }

__attribute__((noinline)) void handle(int steps, int milliseconds) {
    while (steps--) step();
    if (milliseconds) usleep(milliseconds * 1000);
}

int main(void) {
    for (int i = 0; i < 50; i++) handle(10, 0);
    kill(getppid(), SIGSTOP);
    handle(10, 30);
    handle(40000, 50);
    kill(getppid(), SIGCONT);
}
