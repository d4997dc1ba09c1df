// To preload. CLOCK_MONOTONIC runs a twelfth too fast, and the date is a day later once the file `stepped` exists.
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_MONOTONIC) {
        // Only within each second, so that the kernel's deadlines still mean about the same.
        long slewed = time->tv_nsec + time->tv_nsec / 12;
        time->tv_nsec = slewed < 999999999 ? slewed : 999999999;
    }
    if (clock == CLOCK_REALTIME && access("stepped", F_OK) == 0) time->tv_sec += 86400;
    return result;
}
