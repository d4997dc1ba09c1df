// A service with steady workers, short threads, children and a plugin, which counts its events in a file.
//
// usage: service COUNTS PLUGIN
// It prints its pid. It then serves a slow request for each line of its input, and ends when that does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "counted.h"

#define NEED(condition) ((condition) ? (void)0 : (perror(#condition), abort()))

enum { MAIN, BUSY, CALM, SHORT, PARENT, CHILD, LOADER, LANES };

static Lane *lanes;
static char **arguments;
static atomic_int is_ending;

UNTRACED static Lane *take_lane(int index) {
  Lane *lane = &lanes[index];
  lane->tid = 0;
  lane->before = lane->events;
  lane->tid = gettid();
  return lane;
}

TRACED void step(Lane *lane, int depth) {
  ENTERED(lane);
  if (depth) CALL(lane, step(lane, depth - 1));
}

TRACED void handle_request(Lane *lane, int steps) {
  ENTERED(lane);
  for (int i = 0; i < steps; i++) CALL(lane, step(lane, i % 5));
}

TRACED void slow_request(Lane *lane) {
  ENTERED(lane);
  usleep(2000);
  CALL(lane, handle_request(lane, 10));
}

// The child starts inside this call, and every other one runs the program anew.
TRACED void run_child(Lane *lane, int executes) {
  ENTERED(lane);
  pid_t child = fork();
  if (child == 0 && executes) {
    execl(arguments[0], arguments[0], arguments[1], NULL);
    _exit(1);
  } else if (child == 0) {
    lane = take_lane(CHILD);
    CALL(lane, handle_request(lane, 50));
    _exit(0);
  }
  int status;
  NEED(waitpid(child, &status, 0) == child && status == 0);
}

UNTRACED static void *work(void *index) {
  Lane *lane = take_lane((long)index);
  for (; !is_ending; usleep(500)) CALL(lane, handle_request(lane, (long)index == BUSY ? 2000 : 20));
  return NULL;
}

UNTRACED static void *work_once(void *index) {
  Lane *lane = take_lane((long)index);
  CALL(lane, handle_request(lane, 100));
  return NULL;
}

UNTRACED static void *churn(void *unused) {
  for (pthread_t thread; !is_ending; usleep(2000)) {
    NEED(pthread_create(&thread, NULL, work_once, (void *)SHORT) == 0);
    pthread_join(thread, NULL);
  }
  return unused;
}

UNTRACED static void *spawn(void *unused) {
  Lane *lane = take_lane(PARENT);
  for (int round = 0; !is_ending; usleep(5000)) CALL(lane, run_child(lane, round++ % 2));
  return unused;
}

UNTRACED static void *load(void *unused) {
  for (Lane *lane = take_lane(LOADER); !is_ending; usleep(3000)) {
    void *plugin = dlopen(arguments[2], RTLD_NOW);
    NEED(plugin);
    CALL(lane, ((void (*)(Lane *))dlsym(plugin, "plugin_run"))(lane));
    dlclose(plugin);
  }
  return unused;
}

UNTRACED int main(int argc, char **argv) {
  NEED(argc > 1);
  arguments = argv;
  int counts = open(argv[1], O_RDWR | O_CREAT, 0600);
  NEED(ftruncate(counts, LANES * sizeof(Lane)) == 0);
  lanes = mmap(NULL, LANES * sizeof(Lane), PROT_READ | PROT_WRITE, MAP_SHARED, counts, 0);
  NEED(lanes != MAP_FAILED);
  close(counts);
  if (argc == 2) return work_once((void *)CHILD) != NULL;

  Lane *lane = take_lane(MAIN);
  printf("%d\n", getpid());
  fflush(stdout);
  void *(*jobs[])(void *) = {work, work, churn, spawn, load};
  pthread_t threads[5];
  for (long i = 0; i < 5; i++) NEED(pthread_create(&threads[i], NULL, jobs[i], (void *)(BUSY + i)) == 0);
  for (int next; (next = getchar()) != EOF;)
    if (next == '\n') CALL(lane, slow_request(lane));
  is_ending = 1;
  for (int i = 0; i < 5; i++) pthread_join(threads[i], NULL);
  return 0;
}
