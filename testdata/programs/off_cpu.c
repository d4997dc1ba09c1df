// Serves quick requests and three slow ones: one sleeps, one waits for a mutex, and one shares its CPU with hogs.
//
//   off_cpu            prints the CPU nanoseconds of the request among the hogs
//   off_cpu crash      the same, and then dies by SIGKILL
//   off_cpu storm      first switches very often, with its parent stopped for a part of that
//   off_cpu late       only sleeps among the hogs, which it may not preempt as it wakes; prints each wait for a CPU
//   off_cpu shared     only works, beside one hog; prints the kernel's count of the wait for a CPU
//   off_cpu deny ...   runs a command for which perf_event_open is fatal
//
// With -DEMBEDDED it records itself, into "log". Its mode "older" serves on a thread that began before the recorder,
// and its mode "leave" counts on the numbers of descriptors and ends by pthread_exit.
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#ifdef EMBEDDED
#include <fdr.h>
#endif

#define TRACED __attribute__((noinline))
#define UNTRACED __attribute__((no_instrument_function))

// How long the slow requests sleep and wait for the mutex.
#ifndef BLOCKED_MS
#define BLOCKED_MS 300
#endif

enum { HOGS = 7, WAIT_US = 300000, WORK_NS = 30000000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int is_held, is_wanted, is_over;
static long worked_ns;

UNTRACED static long cpu_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

UNTRACED static long delay_ns(void) {
  long delay = 0;
  FILE *account = fopen("/proc/thread-self/schedstat", "r");
  if (!account || fscanf(account, "%*d %ld", &delay) != 1) _exit(1);
  fclose(account);
  return delay;
}

UNTRACED static void *hog(void *unused) {
  while (!is_over) {}
  return unused;
}

UNTRACED static void *hold(void *unused) {
  pthread_mutex_lock(&mutex);
  is_held = 1;
  while (!is_wanted) usleep(1000);
  usleep(BLOCKED_MS * 1000);
  pthread_mutex_unlock(&mutex);
  return unused;
}

TRACED void nap(void) { usleep(BLOCKED_MS * 1000); }

TRACED void take_lock(void) {
  is_wanted = 1;
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
}

TRACED void work(void) {
  long start = cpu_ns();
  while ((worked_ns = cpu_ns() - start) < WORK_NS) {}
}

TRACED void doze(void) { usleep(WAIT_US / 3); }

TRACED void toil(void) {
  for (int i = 0; i < 3; i++) work();
}

TRACED void serve(void (*task)(void)) {
  if (task) task();
}

// Each kind of request has a function of its own, with quick calls to compare with.
TRACED void sleepy(int is_slow) { serve(is_slow ? nap : NULL); }
TRACED void contended(int is_slow) { serve(is_slow ? take_lock : NULL); }
TRACED void crowded(int is_slow) { serve(is_slow ? work : NULL); }

static int pipes[2][2];

UNTRACED static void *echo(void *unused) {
  char byte;
  while (read(pipes[0][0], &byte, 1) == 1 && write(pipes[1][1], &byte, 1) == 1) {}
  return unused;
}

// On one CPU, each round takes two switches.
TRACED void storm(int rounds) {
  char byte = 0;
  while (rounds-- && write(pipes[0][1], &byte, 1) == 1 && read(pipes[1][0], &byte, 1) == 1) {}
}

UNTRACED static int deny(char **command) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
    execv(command[0], command);
  perror("deny");
  return 1;
}

static int run(const char *mode) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  if (sched_setaffinity(0, sizeof one, &one)) return 1;
  pthread_t thread;

  if (!strcmp(mode, "storm")) {
    if (pipe(pipes[0]) || pipe(pipes[1])) return 1;
    pthread_create(&thread, NULL, echo, NULL);
    kill(getppid(), SIGSTOP);
    storm(10000);
    kill(getppid(), SIGCONT);
    usleep(WAIT_US);
    nap();
    return 0;
  }

  if (!strcmp(mode, "late")) {
    for (int i = 0; i < HOGS; i++) pthread_create(&thread, NULL, hog, NULL);
    if (sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0})) return 1;
    // A wake-up late in a hog's slice runs at once, so it goes on until the kernel has counted real waits.
    int waits = 0;
    for (int i = 0; i < 100 && waits < 5; i++) {
      for (long end = cpu_ns() + i % 8 * 500000; cpu_ns() < end;) {}
      long before = delay_ns();
      doze();
      long waited = delay_ns() - before;
      printf("%ld\n", waited);
      waits += waited > 1000000;
    }
    return waits < 5;
  }

  if (!strcmp(mode, "shared")) {
    pthread_create(&thread, NULL, hog, NULL);
    long before = delay_ns();
    toil();
    printf("%ld\n", delay_ns() - before);
    is_over = 1;
    usleep(WAIT_US);
    return 0;
  }

  for (int i = 0; i < 50; i++) sleepy(0), contended(0), crowded(0);
  sleepy(1);

  pthread_create(&thread, NULL, hold, NULL);
  while (!is_held) usleep(1000);
  contended(1);

  for (int i = 0; i < HOGS; i++) pthread_create(&thread, NULL, hog, NULL);
  crowded(1);
  is_over = 1;
  // A look at the thread's clocks has to find it alive.
  usleep(WAIT_US / 3);

  printf("%ld\n", worked_ns);
  fflush(stdout);
  if (!strcmp(mode, "crash")) raise(SIGKILL);
  return 0;
}

#ifdef EMBEDDED
static atomic_int has_started;

UNTRACED static void *run_once_recording(void *unused) {
  while (!has_started) usleep(1000);
  run("");
  return unused;
}

UNTRACED static int run_embedded(const char *mode) {
  pthread_t older;
  int has_older = !strcmp(mode, "older") && !pthread_create(&older, NULL, run_once_recording, NULL);
  fdr_options options = FDR_OPTIONS_INIT;
  options.size = 1 << 20;
  options.flags = FDR_OFF_CPU;
  options.snapshot_at_exit = "log";
  if (fdr_start(&options)) return 1;
  has_started = 1;
  if (has_older) return pthread_join(older, NULL);
  if (strcmp(mode, "leave")) return run(mode);
  serve(NULL);
  int lowest = dup(1);
  for (long end = cpu_ns() + 5 * WORK_NS; cpu_ns() < end;)
    if (close(lowest) || dup(1) != lowest) return 1;
  printf("left");
  pthread_exit(NULL);
}
#define run run_embedded
#endif

UNTRACED int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  return strcmp(mode, "deny") ? run(mode) : deny(argv + 2);
}
