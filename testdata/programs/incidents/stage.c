// See stage.h. `PROGRAM deny COMMAND...` runs a command for which perf_event_open fails, as in a container.
#include "stage.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define UNTIL(condition) while (!(condition)) usleep(500)

static struct {
  atomic_int culprit_is_ready, victim, is_stuck;
  sem_t moment;
} *cues;

UNTRACED void fail(const char *what) {
  perror(what);
  _exit(1);
}

UNTRACED long micros(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

UNTRACED void *shared_memory(size_t size) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

UNTRACED void stay_on_this_cpu(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(!sched_setaffinity(0, sizeof one, &one));
}

struct start {
  const char *name;
  job body;
  atomic_int tid;
};

UNTRACED static void *begin(void *argument) {
  struct start *start = argument;
  job body = start->body;
  prctl(PR_SET_NAME, start->name);
  start->tid = gettid();
  body();
  return NULL;
}

UNTRACED struct thread spawn(const char *name, job body) {
  struct start start = {name, body, 0};
  pthread_t handle;
  CHECK(!pthread_create(&handle, NULL, begin, &start));
  UNTIL(start.tid);
  return (struct thread){handle, start.tid};
}

UNTRACED pid_t spawn_process(const char *name, job body) {
  pid_t child = fork();
  CHECK(child >= 0);
  if (child) return child;
  prctl(PR_SET_NAME, name);
  body();
  _exit(0);
}

UNTRACED static int is_blocked(pid_t tid) {
  char text[128] = "";
  snprintf(text, sizeof text, "/proc/%d/task/%d/stat", tid, tid);
  int file = open(text, O_RDONLY);
  CHECK(read(file, text, sizeof text - 1) > 0);
  close(file);
  return strstr(text, ") S ") != NULL;
}

UNTRACED void until_blocked(pid_t tid) { UNTIL(is_blocked(tid)); }

TRACED void handle(job request) { request(); }

UNTRACED void slow_alone(job request) {
  cues->victim = gettid();
  handle(request);
  cues->victim = 0;
}

UNTRACED void slow(job request) {
  UNTIL(atomic_exchange(&cues->culprit_is_ready, 0));
  slow_alone(request);
}

UNTRACED void await_victim(void) {
  cues->culprit_is_ready = 1;
  UNTIL(cues->victim);
  until_blocked(cues->victim);
}

UNTRACED void wake_innocents(void) { sem_post(&cues->moment); }

UNTRACED void hang(void) {
  char byte;
  cues->is_stuck = 1;
  CHECK(write(1, "stuck\n", 6) == 6);
  _exit(read(0, &byte, 1));
}

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

TRACED void look_up(void) {
  pthread_mutex_lock(&table_lock);
  pthread_mutex_unlock(&table_lock);
}

static pthread_mutex_t *held_lock;
static job held_work;

UNTRACED static void hold(void) {
  pthread_mutex_lock(held_lock);
  await_victim();
  held_work();
  wake_innocents();
  pthread_mutex_unlock(held_lock);
}

UNTRACED struct thread spawn_holder(const char *name, pthread_mutex_t *lock, job work) {
  held_lock = lock, held_work = work;
  return spawn(name, hold);
}

TRACED void compact(void) { COMPUTE(); }

TRACED void back_off(void) { usleep(PLANTED_US); }

TRACED void flush_log(void) {
  int file = open("000012.log", O_WRONLY | O_CREAT | O_APPEND, 0600);
  FOR_PLANTED_TIME CHECK(write(file, "row\n", 4) == 4 && !fdatasync(file));
  close(file);
}

static pthread_mutex_t audit_lock = PTHREAD_MUTEX_INITIALIZER, news_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;

TRACED static void innocent_audit(void) { sem_wait(&cues->moment); }

// Of the two threads that run this, one always waits for the other.
TRACED static void innocent_auditor(void) {
  for (;; usleep(1000)) {
    pthread_mutex_lock(&audit_lock);
    innocent_audit();
    pthread_mutex_unlock(&audit_lock);
    pthread_cond_broadcast(&news);
  }
}

TRACED static void innocent_listener(void) {
  pthread_mutex_lock(&news_lock);
  for (;;) pthread_cond_wait(&news, &news_lock);
}

TRACED static void innocent_crunch(void) { SPIN(); }

TRACED static void innocent_cruncher(void) {
  for (;; usleep(3000)) {
    innocent_crunch();
    // Or the auditors would hang too.
    if (cues->is_stuck) wake_innocents();
    pthread_cond_broadcast(&news);
  }
}

static job plant;

UNTRACED static void serve(void) {
  for (int i = 0; i < 30; i++) handle(look_up);
  plant();
}

// Where this is allowed, it keeps the machine's load from becoming a second cause. The kernel may share the CPUs among
// sessions first.
UNTRACED static void raise_priority(void) {
  if (setpriority(PRIO_PROCESS, 0, -15) || setsid() < 0) return;
  FILE *group = fopen("/proc/self/autogroup", "w");
  if (group) fputs("-15", group), fclose(group);
}

UNTRACED static void deny_perf(char **command) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
  CHECK(!execvp(command[0], command));
}

UNTRACED int main(int argc, char **argv) {
  CHECK(argc > 1);
  if (!strcmp(argv[1], "deny")) deny_perf(argv + 2);
  char symbol[64];
  snprintf(symbol, sizeof symbol, "plant_%s", argv[1]);
  CHECK(plant = (job)dlsym(RTLD_DEFAULT, symbol));
  // A fault of the plant must not stall the tests.
  alarm(90);
  raise_priority();
  cues = shared_memory(sizeof *cues);
  sem_init(&cues->moment, 1, 0);
  spawn("innocent-1", innocent_auditor);
  spawn("innocent-2", innocent_auditor);
  spawn("innocent-3", innocent_listener);
  spawn("innocent-4", innocent_cruncher);
  return pthread_join(spawn("server", serve).handle, NULL);
}
