// many_phases N: ends N cycles of one pause each, and exits inside the pause `last` of the cycle `final`.
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

enum { CYCLE, PAUSE };

int main(int argc, char **argv) {
    int (*begin)(int, const char *) = dlsym(NULL, "fdr_phase_begin");
    int (*end)(int) = dlsym(NULL, "fdr_phase_end");
    if (argc < 2 || !begin || !end) return 2;
    for (int left = atoi(argv[1]); left > 0; left--) {
        begin(CYCLE, "minor"), begin(PAUSE, "mark"), end(PAUSE), end(CYCLE);
        if (left % 1000 == 0) usleep(1000);
    }
    begin(CYCLE, "final"), begin(PAUSE, "last");
    _exit(0);
}
