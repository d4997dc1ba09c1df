// Prints the return addresses in boo, where foo and choo are inlined, and in main_a. Link it with -no-pie.
#include <execinfo.h>
#include <stdio.h>

static void *stack[2];
static volatile int calls;

static inline __attribute__((always_inline)) void choo(void) {
    backtrace(stack, 2);
    calls++;
}

static inline __attribute__((always_inline)) void foo(void) {
    choo();
    calls++;
}

__attribute__((noinline)) void boo(void) {
    foo();
    calls++;
}

__attribute__((noinline)) void main_a(void) {
    boo();
    calls++;
}

int main(void) {
    main_a();
    printf("%lu %lu\n", (unsigned long)stack[0], (unsigned long)stack[1]);
}
