// exits STATUS: makes one call of 5 ms, and exits with STATUS.
#include <stdlib.h>
#include <unistd.h>

__attribute__((noinline)) void work(void) { usleep(5000); }

int main(int argc, char **argv) {
    work();
    return argc > 1 ? atoi(argv[1]) : 0;
}
