// A few waits, wake-ups and page faults of each sort. One thread still waits when the program ends.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 4 << 20 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held, never;
static int ends[2];

// Reads a file that the page cache has dropped, and touches fresh memory.
static int compact(void) {
    static char fresh[BYTES];
    for (int at = 0; at < BYTES; at += 4096) fresh[at] = 1;
    int file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    if (write(file, fresh, BYTES) != BYTES) return 1;
    fdatasync(file);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    usleep(20000);
    return *(volatile char *)mmap(0, BYTES, PROT_READ, MAP_SHARED, file, 0);
}

static void *compactor(void *unused) {
    pthread_setname_np(pthread_self(), "compactor");
    pthread_mutex_lock(&lock);
    sem_post(&is_held);
    compact();
    pthread_mutex_unlock(&lock);
    usleep(2000);
    if (write(ends[1], "x", 1) == 1) sem_wait(&never);
    return unused;
}

static int handle(void) {
    char byte;
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return read(ends[0], &byte, 1) != 1;
}

int main(void) {
    pthread_t thread;
    if (pipe(ends) || sem_init(&is_held, 0, 0) || sem_init(&never, 0, 0)) return 1;
    pthread_create(&thread, 0, compactor, 0);
    sem_wait(&is_held);
    return handle() || usleep(2000);
}
