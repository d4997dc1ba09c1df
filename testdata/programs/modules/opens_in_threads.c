// Four threads each open one of ./0.so to ./3.so at once, and call its `run`.

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static pthread_barrier_t start;

static void *open_and_run(void *number) {
    char path[32];
    snprintf(path, sizeof path, "./%ld.so", (long)number);
    pthread_barrier_wait(&start);
    ((void (*)(void))dlsym(dlopen(path, RTLD_NOW), "run"))();
    return NULL;
}

int main(void) {
    pthread_t threads[4];
    pthread_barrier_init(&start, NULL, 4);
    for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, open_and_run, (void *)i);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
