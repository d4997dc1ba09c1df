/* Prints its address space in KB, what each of 200 threads adds to it, and how much of a ring a core dump would hold. */
#include "common.h"
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#define THREADS 200

static sem_t ready;

TRACED void descend(int depth) {
  if (depth) descend(depth - 1);
  KEEP(depth);
}

UNTRACED static long kilobytes(const char *field) {
  char line[256];
  long found = -1;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, field, &found);
  fclose(status);
  return found;
}

UNTRACED static long dumped_of_ring(void) {
  char line[512];
  long size = 0, dumped = 0, is_ring = 0;
  FILE *maps = fopen("/proc/self/smaps", "r");
  while (fgets(line, sizeof line, maps)) {
    is_ring |= strstr(line, "fdr-ring") || strstr(line, "kept.ring");
    sscanf(line, "Size: %ld", &size);
    if (!strncmp(line, "VmFlags:", 8)) dumped += is_ring && !strstr(line, " dd") ? size : 0, is_ring = 0;
  }
  return dumped;
}

UNTRACED static void *serve(void *unused) {
  descend(200);
  sem_post(&ready);
  pause();
  return unused;
}

UNTRACED int main(void) {
  pthread_attr_t small;
  pthread_t thread;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 128 << 10);
  descend(200);
  long before = kilobytes("VmSize: %ld");
  for (int i = 0; i < THREADS; i++) {
    CHECK(!pthread_create(&thread, &small, serve, 0));
    sem_wait(&ready);
  }
  printf("%ld %ld %ld\n", before, (kilobytes("VmSize: %ld") - before) / THREADS, dumped_of_ring());
}
