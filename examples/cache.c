// A cache whose requests stall while another thread compacts it under its lock.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int is_compacted;
static long hits;

static void compact(void) {
    usleep(200000); // Stands for a slow disk.
}

static void *compactor(void *unused) {
    pthread_setname_np(pthread_self(), "compactor");
    usleep(50000);
    pthread_mutex_lock(&lock);
    compact();
    is_compacted = 1;
    pthread_mutex_unlock(&lock);
    return unused;
}

// Serves one request.
static void handle(void) {
    pthread_mutex_lock(&lock);
    hits++;
    pthread_mutex_unlock(&lock);
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, compactor, NULL);
    while (!is_compacted) {
        usleep(1000);
        handle();
    }
    return pthread_join(thread, NULL);
}
