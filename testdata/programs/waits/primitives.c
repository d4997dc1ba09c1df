/* For each primitive, a thread named "victim" waits in victim_X until the main thread ends that in waker_X.
 * With EMBEDDED it records itself into own.fdr. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>
#ifdef EMBEDDED
#include <fdr.h>
#endif

#define FRAME __attribute__((noipa)) static void
#define VICTIM(name, ...) FRAME victim_##name(void) { __VA_ARGS__; asm(""); }
#define WAKER(name, ...) FRAME waker_##name(void) { __VA_ARGS__; asm(""); }

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, robust, inherits, recursive;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static mtx_t c11_mutex;
static cnd_t c11_condition;
static atomic_int word, sleeper;
static struct shared { pthread_mutex_t mutex; sem_t semaphore; } *shared, *other_shared;
static void (*plugin_lock)(pthread_mutex_t *);
/* As in SQLite's table of system calls. */
static int (*volatile table[])(pthread_mutex_t *) = {pthread_mutex_lock};

/* Returns once the thread has been asleep for a while. */
static void until_asleep(int tid) {
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/stat", tid);
    for (int asleep = 0; asleep < 3; usleep(1000)) {
        FILE *file = fopen(path, "r");
        if (!file || !fgets(line, sizeof line, file)) abort();
        fclose(file);
        asleep = strstr(line, ") S ") ? asleep + 1 : 0;
    }
}

static struct timespec in(long nanoseconds) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    nanoseconds += time.tv_nsec;
    return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

#define LOCK(name, object) \
    VICTIM(name, pthread_mutex_lock(object); pthread_mutex_unlock(object)) WAKER(name, pthread_mutex_unlock(object))
LOCK(mutex, &mutex)
LOCK(robust, &robust)
LOCK(inherits, &inherits)
LOCK(recursive, &recursive)
LOCK(shared_mutex, &shared->mutex)
VICTIM(table, table[0](&mutex); pthread_mutex_unlock(&mutex))
WAKER(table, pthread_mutex_unlock(&mutex))
VICTIM(plugin, plugin_lock(&mutex); pthread_mutex_unlock(&mutex))
WAKER(plugin, pthread_mutex_unlock(&mutex))
VICTIM(timed, struct timespec end = in(100000000000); pthread_mutex_timedlock(&mutex, &end); pthread_mutex_unlock(&mutex))
WAKER(timed, pthread_mutex_unlock(&mutex))
VICTIM(timeout, struct timespec end = in(50000000); while (!pthread_mutex_timedlock(&mutex, &end)))
VICTIM(reader, pthread_rwlock_rdlock(&rwlock); pthread_rwlock_unlock(&rwlock))
WAKER(reader, pthread_rwlock_unlock(&rwlock))
VICTIM(writer, pthread_rwlock_wrlock(&rwlock); pthread_rwlock_unlock(&rwlock))
WAKER(writer, pthread_rwlock_unlock(&rwlock))
VICTIM(second_writer, pthread_rwlock_wrlock(&rwlock); pthread_rwlock_unlock(&rwlock))
WAKER(second_writer, pthread_rwlock_unlock(&rwlock))
VICTIM(condition, pthread_mutex_lock(&mutex); pthread_cond_wait(&condition, &mutex); pthread_mutex_unlock(&mutex))
FRAME keeper(void) { usleep(20000); until_asleep(sleeper); pthread_mutex_unlock(&mutex); asm(""); }
WAKER(condition, pthread_mutex_lock(&mutex); pthread_cond_signal(&condition); keeper())
VICTIM(behind_condition, pthread_mutex_lock(&mutex); pthread_cond_signal(&condition); pthread_mutex_unlock(&mutex))
WAKER(behind_condition, pthread_cond_wait(&condition, &mutex); pthread_mutex_unlock(&mutex))
VICTIM(semaphore, sem_wait(&semaphore))
WAKER(semaphore, sem_post(&semaphore))
VICTIM(shared_semaphore, sem_wait(&shared->semaphore))
WAKER(shared_semaphore, sem_post(&shared->semaphore))
FRAME innocent(void) { sem_post(&other_shared->semaphore); asm(""); }
VICTIM(barrier, pthread_barrier_wait(&barrier))
WAKER(barrier, pthread_barrier_wait(&barrier))
VICTIM(futex, syscall(SYS_futex, &word, 128 + 9, 0, NULL, NULL, -1))
WAKER(futex, syscall(SYS_futex, &word, 128 + 1, 1))
VICTIM(c11_mutex, mtx_lock(&c11_mutex); mtx_unlock(&c11_mutex))
WAKER(c11_mutex, mtx_unlock(&c11_mutex))
VICTIM(c11_condition, mtx_lock(&c11_mutex); cnd_wait(&c11_condition, &c11_mutex); mtx_unlock(&c11_mutex))
WAKER(c11_condition, cnd_broadcast(&c11_condition))

static void *as_victim(void *victim) {
    pthread_setname_np(pthread_self(), "victim");
    sleeper = syscall(SYS_gettid);
    ((void (*)(void))victim)();
    return NULL;
}

static void run(void (*victim)(void), void (*waker)(void)) {
    pthread_t thread;
    sleeper = 0;
    pthread_create(&thread, NULL, as_victim, victim);
    while (!sleeper) sched_yield();
    if (waker) until_asleep(sleeper), waker();
    pthread_join(thread, NULL);
}
#define RUN(name) run(victim_##name, waker_##name)

static void *outlive(void *unused) { until_asleep(getpid()); return unused; }
VICTIM(join, pthread_t thread; pthread_create(&thread, NULL, outlive, NULL); pthread_join(thread, NULL))

static struct shared *map(int file) { return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0); }

/* The child has the objects at another address, and another semaphore has the same place in its page. */
static void across_processes(void) {
    int files[] = {memfd_create("shared", 0), memfd_create("other", 0)};
    if (ftruncate(files[0], 4096) || ftruncate(files[1], 4096)) abort();
    shared = map(files[0]), other_shared = map(files[1]);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared->mutex, &attributes);
    sem_init(&shared->semaphore, 1, 0), sem_init(&other_shared->semaphore, 1, 0);
    for (int round = 0; round < 2; round++) {
        if (!round) pthread_mutex_lock(&shared->mutex);
        int child = fork();
        if (!child) {
            pthread_setname_np(pthread_self(), "victim");
            shared = map(files[0]);
            round ? victim_shared_semaphore() : victim_shared_mutex();
            _exit(0);
        }
        until_asleep(child);
        round ? waker_shared_semaphore() : waker_shared_mutex();
        innocent();
        waitpid(child, NULL, 0);
    }
}

static void make(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    set(&attributes, value);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutex_lock(mutex);
}

int main(void) {
#ifdef EMBEDDED
    fdr_options options = FDR_OPTIONS_INIT;
    options.flags = FDR_WAITS;
    /* The second recording finds the wrappers in place. */
    if (fdr_start(&options) || (fdr_stop(), fdr_start(&options))) abort();
#endif
    pthread_mutex_lock(&mutex), RUN(mutex);
    pthread_mutex_lock(&mutex), RUN(table);
    pthread_mutex_lock(&mutex), RUN(timed);
    pthread_mutex_lock(&mutex), run(victim_timeout, NULL), RUN(behind_condition);
    /* The second load is likely to get the first one's address. */
    dlclose(dlopen("./plugin.so", RTLD_LAZY));
    plugin_lock = dlsym(dlopen("./plugin.so", RTLD_LAZY), "plugin_lock");
    pthread_mutex_lock(&mutex), RUN(plugin);
    make(&robust, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST), RUN(robust);
    make(&inherits, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT), RUN(inherits);
    make(&recursive, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE), RUN(recursive);
    pthread_rwlock_wrlock(&rwlock), RUN(reader);
    pthread_rwlock_rdlock(&rwlock), RUN(writer);
    pthread_rwlock_wrlock(&rwlock), RUN(second_writer);
    RUN(condition);
    sem_init(&semaphore, 0, 0), RUN(semaphore);
    pthread_barrier_init(&barrier, NULL, 2), RUN(barrier);
    RUN(futex);
    mtx_init(&c11_mutex, mtx_plain), mtx_lock(&c11_mutex), RUN(c11_mutex);
    cnd_init(&c11_condition), RUN(c11_condition);
    victim_join();
    across_processes();
#ifdef EMBEDDED
    return fdr_snapshot("own.fdr");
#endif
}
