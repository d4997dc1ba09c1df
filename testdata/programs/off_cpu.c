// Serves quick requests and three slow ones: one sleeps, one waits for a mutex, and one shares its CPU with hogs.
//
//   off_cpu            prints the CPU nanoseconds of the request among the hogs
//   off_cpu crash      the same, and then dies by SIGKILL
//   off_cpu storm      first switches very often, with its parent stopped for a part of that
//   off_cpu deny ...   runs a command for which perf_event_open is fatal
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

#define TRACED __attribute__((noinline))
#define UNTRACED __attribute__((no_instrument_function))

enum { HOGS = 7, WAIT_US = 300000, WORK_NS = 30000000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int is_held, is_wanted, is_over;
static long worked_ns;

UNTRACED static long cpu_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

UNTRACED static void *hog(void *unused) {
  while (!is_over) {}
  return unused;
}

UNTRACED static void *hold(void *unused) {
  pthread_mutex_lock(&mutex);
  is_held = 1;
  while (!is_wanted) usleep(1000);
  usleep(WAIT_US);
  pthread_mutex_unlock(&mutex);
  return unused;
}

TRACED void nap(void) { usleep(WAIT_US); }

TRACED void take_lock(void) {
  is_wanted = 1;
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
}

TRACED void work(void) {
  long start = cpu_ns();
  while ((worked_ns = cpu_ns() - start) < WORK_NS) {}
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

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  if (!strcmp(mode, "deny")) return deny(argv + 2);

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

  for (int i = 0; i < 50; i++) sleepy(0), contended(0), crowded(0);
  sleepy(1);

  pthread_create(&thread, NULL, hold, NULL);
  while (!is_held) usleep(1000);
  contended(1);

  for (int i = 0; i < HOGS; i++) pthread_create(&thread, NULL, hog, NULL);
  crowded(1);
  is_over = 1;

  printf("%ld\n", worked_ns);
  fflush(stdout);
  if (!strcmp(mode, "crash")) raise(SIGKILL);
}
