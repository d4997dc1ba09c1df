/* Prints what a program can see of the functions that are wrapped. Build it with -fexceptions. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHOW(call) (errno = 77, result = (call), printf("%s: %ld, errno %d\n", #call, result, errno))

static long result;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static sigjmp_buf way_out;
static int (*volatile in_data)(pthread_mutex_t *) = pthread_mutex_lock;

static struct timespec *soon(void) {
    static struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    time.tv_nsec += 2000000;
    if (time.tv_nsec >= 1000000000) time.tv_sec++, time.tv_nsec -= 1000000000;
    return &time;
}

static void *die_holding(void *mutex) { return (void *)(long)pthread_mutex_lock(mutex); }

static void mutexes(int type, int is_robust, int protocol, int is_shared) {
    pthread_mutexattr_t attributes;
    pthread_mutex_t mutex;
    pthread_t thread;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type), pthread_mutexattr_setrobust(&attributes, is_robust);
    pthread_mutexattr_setprotocol(&attributes, protocol), pthread_mutexattr_setpshared(&attributes, is_shared);
    SHOW(pthread_mutex_init(&mutex, &attributes));
    SHOW(pthread_mutex_lock(&mutex));
    if (type != PTHREAD_MUTEX_NORMAL) SHOW(pthread_mutex_lock(&mutex)), SHOW(pthread_mutex_unlock(&mutex));
    SHOW(pthread_mutex_unlock(&mutex));
    if (is_robust) {
        pthread_create(&thread, NULL, die_holding, &mutex), pthread_join(thread, NULL);
        SHOW(pthread_mutex_lock(&mutex)), SHOW(pthread_mutex_unlock(&mutex));
        SHOW(pthread_mutex_lock(&mutex)), SHOW(pthread_mutex_lock(&mutex));
    }
}

static void destructor(int *unused) { printf("destructor: %d\n", pthread_mutex_unlock(&mutex)); }

static void *cancelled(void *ready) {
    __attribute__((cleanup(destructor))) int guard = pthread_mutex_lock(&mutex);
    sem_post(ready);
    for (;;) pthread_cond_wait(&condition, &mutex);
}

static void jump_out(int signal) { siglongjmp(way_out, signal); }

#ifdef __x86_64__
/* The old functions keep only a pointer to the real object. */
int old_signal(pthread_cond_t *), old_timedwait(pthread_cond_t *, pthread_mutex_t *, struct timespec *);
asm(".symver old_signal, pthread_cond_signal@GLIBC_2.2.5\n.symver old_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");
static void old_versions(void) {
    union { pthread_cond_t condition; void *words[2]; } old = {.words = {NULL, &old}};
    SHOW(old_signal(&old.condition)), SHOW(old.words[0] != NULL);
    SHOW(old_timedwait(&old.condition, &mutex, soon())), SHOW(old.words[1] == &old);
}
#else
static void old_versions(void) {}
#endif

int main(int count, char **arguments) {
    int types[] = {PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK};
    /* The first twelve are tried while there is one thread. */
    for (int at = 0; at < 36; at++) mutexes(types[at % 3], at / 12 == 1, at / 3 % 2, at / 6 % 2);
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    SHOW(pthread_rwlock_timedwrlock(&rwlock, &(struct timespec){0, -1}));
    SHOW(pthread_rwlock_wrlock(&rwlock)), SHOW(pthread_rwlock_wrlock(&rwlock)), SHOW(pthread_rwlock_rdlock(&rwlock));
    SHOW(pthread_rwlock_tryrdlock(&rwlock)), SHOW(pthread_rwlock_unlock(&rwlock));
    SHOW(pthread_rwlock_rdlock(&rwlock)), SHOW(pthread_rwlock_tryrdlock(&rwlock));
    SHOW(in_data == pthread_mutex_lock), SHOW(in_data(&mutex));
    SHOW(pthread_cond_timedwait(&condition, &mutex, soon()));
    old_versions();
    SHOW(pthread_mutex_unlock(&mutex));
    sem_init(&semaphore, 0, 0), SHOW(sem_timedwait(&semaphore, soon()));
    SHOW(pthread_join(pthread_self(), NULL));
    int word = 0;
    SHOW(syscall(SYS_futex, &word, 0, 0, &(struct timespec){0, 2000000})), SHOW(syscall(SYS_futex, 8, 0, 0, NULL));
    /* Only the last argument differs. */
    SHOW(syscall(SYS_futex, &word, 10, 1, NULL, NULL, 0)), SHOW(syscall(SYS_futex, &word, 10, 1, NULL, NULL, 1));
    int child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), status;
    if (!child) _exit(5);
    SHOW((waitpid(child, &status, 0), status));
    if (!(child = vfork())) _exit(6);
    SHOW((waitpid(child, &status, 0), status));

    pthread_t thread;
    void *ending;
    pthread_create(&thread, NULL, cancelled, &semaphore), sem_wait(&semaphore);
    pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex);
    pthread_cancel(thread), SHOW(pthread_join(thread, &ending)), SHOW(ending == PTHREAD_CANCELED);
    signal(SIGALRM, jump_out);
    if (!sigsetjmp(way_out, 1)) setitimer(ITIMER_REAL, &(struct itimerval){{0}, {0, 20000}}, NULL), sem_wait(&semaphore);
    /* Nobody waits for either any more. */
    for (int round = 0; round < 5; round++) usleep(1000), pthread_cond_signal(&condition), sem_post(&semaphore);
}
