// mostly_untraced: for 1.5 s of CPU time, makes 10 calls of `cheap` after each few milliseconds of work that records nothing.
// It prints how many calls that were.
#include <stdio.h>
#include <time.h>

__attribute__((noinline)) void cheap(void) { asm volatile(""); }

int main(void) {
    long calls = 0;
    for (; clock() < 3 * CLOCKS_PER_SEC / 2; calls += 10) {
        for (volatile int i = 0; i < 3000000; i++) {}
        for (int i = 0; i < 10; i++) cheap();
    }
    printf("%ld\n", calls);
}
