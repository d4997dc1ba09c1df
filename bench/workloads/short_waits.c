// Prints the nanoseconds that a call takes as the program makes it, and straight in libc, where no wrapper is.
// The two take turns in short batches, and the quickest batch of each counts. The argument is `lock` or `io`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))
#define DIRECT(function) __typeof__(function) *direct_##function = dlsym(RTLD_DEFAULT, #function)
#define TIME(best, statements)                              \
  do {                                                      \
    double start = now();                                   \
    for (int call = 0; call < BATCH; call++) { statements } \
    best = fmin(best, (now() - start) / BATCH);             \
  } while (0)

enum { BATCH = 1000, BATCHES = 500 };

UNTRACED static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

static void *nap(void *unused) {
  usleep(1000);
  return unused;
}

int main(int argc, char **argv) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  DIRECT(pthread_mutex_lock);
  DIRECT(pthread_mutex_unlock);
  DIRECT(read);
  DIRECT(write);
  int ends[2], failed = 0;
  pthread_t thread;
  // glibc's locks take no atomic instruction until there has been a second thread.
  if (argc != 2 || pipe(ends) || pthread_create(&thread, NULL, nap, NULL) || pthread_join(thread, NULL)) return 1;
  int is_lock = !strcmp(argv[1], "lock");
  double wrapped = INFINITY, direct = INFINITY;
  char byte = 0;
  for (int batch = 0; batch < BATCHES; batch++) {
    if (is_lock) {
      TIME(wrapped, pthread_mutex_lock(&mutex); pthread_mutex_unlock(&mutex););
      TIME(direct, direct_pthread_mutex_lock(&mutex); direct_pthread_mutex_unlock(&mutex););
    } else {
      TIME(wrapped, failed |= write(ends[1], &byte, 1) != 1 || read(ends[0], &byte, 1) != 1;);
      TIME(direct, failed |= direct_write(ends[1], &byte, 1) != 1 || direct_read(ends[0], &byte, 1) != 1;);
    }
  }
  int calls = is_lock ? 1 : 2;
  printf("%f %f\n", wrapped / calls, direct / calls);
  return failed;
}
