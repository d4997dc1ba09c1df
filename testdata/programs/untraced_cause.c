// Every 20th call of handle, the only traced function, spends 20 ms of CPU time in squeeze, inlined into store.
#include <stdlib.h>
#include <time.h>

#define UNTRACED __attribute__((no_instrument_function))

static void *volatile kept;

UNTRACED static inline __attribute__((always_inline)) void squeeze(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;) {
        for (int i = 0; i < 500000; i++) __asm__ volatile("");
    }
}

UNTRACED __attribute__((noinline)) static void store(void) {
    squeeze();
    for (int i = 0; i < 100; i++) free(kept = malloc(1000));
}

__attribute__((noinline)) void handle(int request) {
    free(kept = malloc(10));
    if (request % 20 == 10) store();
}

UNTRACED int main(void) {
    for (int request = 0; request < 200; request++) handle(request);
}
