// Takes a million backtraces under `fdr record`. Each lies 20 random calls deep, so no two are alike.
#include <stdint.h>

void fdr_backtrace(void) __attribute__((weak));

typedef void Step(int depth);
static Step *const steps[16];
static uint64_t state = 1;
static volatile int sink;

static inline __attribute__((always_inline)) void descend(int depth) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    if (depth == 0) {
        fdr_backtrace();
    } else {
        steps[state >> 60](depth - 1);
    }
}

#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE(n) static void step##n(int depth) { descend(depth); sink = n; }
#define LIST(n) step##n,
EACH(DEFINE)
static Step *const steps[16] = {EACH(LIST)};

int main(void) {
    if (!fdr_backtrace) return 1;
    for (int i = 0; i < 1000000; i++) descend(20);
}
