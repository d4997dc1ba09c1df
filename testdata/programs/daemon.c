// daemon STATUS: exits with STATUS, and leaves a daemon, which writes its pid to the file `pid`.
// For each byte in the FIFO `orders`, the daemon makes one call, which sleeps for 5 ms and runs for 50. It ends when the FIFO is closed.
// daemon orphans: leaves 20 orphans, and succeeds once they have all been reaped.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) void serve(void) {
    usleep(5000);
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 20;)
        for (volatile int i = 0; i < 100000; i++) {}
}

static int leave_orphans(void) {
    for (int i = 0; i < 20; i++) {
        int ends[2];
        pid_t orphan;
        if (pipe(ends)) return 2;
        if (fork() == 0) {
            if ((orphan = fork()) == 0) _exit(0);
            _exit(write(ends[1], &orphan, sizeof orphan) < 0);
        }
        wait(NULL);
        if (read(ends[0], &orphan, sizeof orphan) != sizeof orphan) return 2;
        for (int tries = 0; kill(orphan, 0) == 0; tries++) {
            if (tries == 10000) return 1;
            usleep(1000);
        }
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    if (strcmp(argv[1], "orphans") == 0) return leave_orphans();
    if (fork()) return atoi(argv[1]);
    if (daemon(1, 0)) return 2;
    alarm(60);
    FILE *file = fopen("pid.new", "w");
    fprintf(file, "%d", getpid());
    fclose(file);
    rename("pid.new", "pid");
    char order;
    for (int orders = open("orders", O_RDONLY); read(orders, &order, 1) == 1;) serve();
}
