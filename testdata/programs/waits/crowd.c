/* A hot lock and a hot condition variable without waiters, beside a pool of idle workers on the same lock. */
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER, other = PTHREAD_COND_INITIALIZER;
static int idle;

static void *worker(void *unused) {
    pthread_mutex_lock(&mutex);
    for (idle++;;) pthread_cond_wait(&work, &mutex);
}

__attribute__((noipa)) static void hot(void) {
    for (int round = 0; round < 50000; round++) {
        pthread_mutex_lock(&mutex);
        pthread_cond_signal(&other);
        pthread_mutex_unlock(&mutex);
    }
}

int main(void) {
    pthread_t thread;
    for (int count = 0; count < 40; count++) pthread_create(&thread, NULL, worker, NULL);
    for (int seen = 0; seen < 40; usleep(1000)) pthread_mutex_lock(&mutex), seen = idle, pthread_mutex_unlock(&mutex);
    hot();
}
