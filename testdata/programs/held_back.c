// A request that is slow without waiting for anything. `held_back CASE [FILE]` serves some quick requests and one slow:
//   hog     shares its CPU with a thread that makes no traced call
//   spin    only computes, as under a CPU quota; it first joins the cgroup whose `cgroup.procs` is FILE, if given
//   fresh   touches 200 MB of new memory
//   cold    reads a mapping of the new FILE, which is not in the page cache
//   naps    takes short naps until there is input, idles until that ends, and has no slow request
//   later   is `hog`, once a line has come on standard input
// With EMBEDDED it records itself, and starts doing so after the hog's thread exists.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef EMBEDDED
#include "fdr.h"
#endif

#define UNTRACED __attribute__((no_instrument_function, noinline))
#define TRACED __attribute__((noinline))

enum { PAGE = 4096, FRESH_BYTES = 200 << 20, COLD_BYTES = 8 << 20 };

static sem_t go;
static atomic_bool is_done;
static volatile char *memory;
static const char *chosen;

UNTRACED static double cpu_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

TRACED void compute(double ms) {
  for (double end = cpu_ms() + ms; cpu_ms() < end;)
    for (volatile int i = 0; i < 5000; i++) {
    }
}

UNTRACED void burn_cpu(void) {
  while (!is_done) {
  }
}

UNTRACED static void *hog(void *unused) {
  pthread_setname_np(pthread_self(), "hog");
  sem_wait(&go);
  burn_cpu();
  return unused;
}

TRACED void fill_table(void) {
  for (size_t at = 0; at < FRESH_BYTES; at += PAGE) memory[at] = 1;
}

TRACED void scan_index(void) {
  for (size_t at = 0; at < COLD_BYTES; at += PAGE) (void)memory[at];
}

TRACED void handle(int is_slow) {
  compute(0.1);
  if (!is_slow) return;
  if (!strcmp(chosen, "fresh")) fill_table();
  else if (!strcmp(chosen, "cold")) scan_index();
  else compute(40);
}

UNTRACED static void map_cold(const char *path) {
  static char data[COLD_BYTES] = {0};
  int file = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
  if (write(file, memset(data, 1, sizeof data), sizeof data) != sizeof data || fsync(file)) exit(2);
  posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
  memory = mmap(0, COLD_BYTES, PROT_READ, MAP_SHARED, file, 0);
  madvise((void *)memory, COLD_BYTES, MADV_RANDOM);
}

UNTRACED int count_descriptors(void) {
  int count = 0;
  for (int descriptor = 0; descriptor < 1024; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

UNTRACED int main(int count, char **words) {
  chosen = words[1];
  int is_later = !strcmp(chosen, "later"), has_hog = is_later || !strcmp(chosen, "hog");
  pthread_t thread;
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sem_init(&go, 0, 0);
  if (has_hog) pthread_create(&thread, 0, hog, 0);
#ifdef EMBEDDED
  fdr_options options = FDR_OPTIONS_INIT;
  options.when = "handle>20ms";
  options.snapshot_at_exit = "log";
  int open_before = count_descriptors();
  if (fdr_start(&options)) return 2;
#endif
  if (!strcmp(chosen, "spin") && count > 2) {
    FILE *members = fopen(words[2], "w");
    if (!members || fprintf(members, "%d", getpid()) < 0 || fclose(members)) return 2;
  }
  if (!strcmp(chosen, "cold")) map_cold(words[2]);
  if (!strcmp(chosen, "fresh")) {
    memory = mmap(0, FRESH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, FRESH_BYTES, count > 2 ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  }
  for (int request = 0; request < 30; request++) {
    handle(0);
    usleep(10000);
  }
#ifdef EMBEDDED
  printf("%d\n", count_descriptors() - open_before);
#endif
  if (!strcmp(chosen, "naps")) {
    while (!poll(&(struct pollfd){0, POLLIN, 0}, 1, 0)) {
      compute(0);
      usleep(60);
    }
    while (getchar() != EOF) {}
    return 0;
  }
  if (is_later) {
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
  }
  if (has_hog) {
    pthread_setaffinity_np(thread, sizeof one, &one);
    sched_setaffinity(0, sizeof one, &one);
    sem_post(&go);
  }
  handle(1);
  is_done = 1;
  if (has_hog) pthread_join(thread, 0);
}
