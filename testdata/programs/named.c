// `run` calls `churn` 20 times, which takes nearly all of the time. It is a program or a plugin.

#include <time.h>

__attribute__((noinline)) static void churn(void) {
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 200;)
        for (volatile int i = 0; i < 100000; i++) {}
}

__attribute__((noinline)) void run(void) {
    for (int i = 0; i < 20; i++) churn();
}

int main(void) { run(); }
