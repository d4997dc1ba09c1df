/* `handle` hangs in the way that the argument names, beside an idle pool. The program prints its pid, and lives until stdin ends. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRACED __attribute__((noinline)) static void
#define UNTRACED __attribute__((noinline, no_instrument_function)) static

static const char *scene;
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER, queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both;
static pthread_t other;
static sigjmp_buf escape;
static volatile long counter;

UNTRACED int is(const char *name) { return !strcmp(scene, name); }
UNTRACED void meet(void) { pthread_barrier_wait(&both); }
UNTRACED void name(const char *text) { pthread_setname_np(pthread_self(), text); }
UNTRACED void jump(int signal) { siglongjmp(escape, signal); }
UNTRACED void nap(int signal) { usleep(signal); }

TRACED step(void) { counter++; }
TRACED spin(void) { for (;;) { step(); if (counter % 20000 == 0) usleep(1); } }
TRACED idle(void) { pthread_mutex_lock(&queue); for (;;) pthread_cond_wait(&work, &queue); }
TRACED take_first(void) { pthread_mutex_lock(&first); counter++; }
TRACED take_second(void) { pthread_mutex_lock(&second); counter++; }

TRACED fetch(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
  char byte;
  if (bind(listener, (void *)&address, length) || listen(listener, 1) || getsockname(listener, (void *)&address, &length) ||
      connect(client, (void *)&address, length) || read(client, &byte, 1))
    abort();
}

TRACED load(void) { meet(); if (is("once")) fetch(); usleep(500000); }
TRACED prepare(void) { static pthread_once_t once = PTHREAD_ONCE_INIT; pthread_once(&once, load); counter++; }

static void *rival(void *unused) {
  name("rival");
  if (strstr(scene, "once")) { prepare(); idle(); }
  if (is("readers")) pthread_rwlock_rdlock(&table); else take_second();
  meet();
  if (is("deadlock") || is("readers")) take_first();
  if (is("socket") || is("join")) fetch();
  if (is("signals")) { usleep(100000); pthread_kill(other, SIGUSR1); take_first(); }
  if (is("longjmp")) { usleep(100000); pthread_kill(other, SIGUSR2); idle(); }
  if (is("cancel")) { usleep(100000); pthread_cancel(other); idle(); }
  return unused;
}

TRACED handle(int hangs) {
  pthread_t thread;
  if (!hangs || is("healthy")) return;
  if (is("spin")) spin();
  if (is("reply")) fetch();
  if (is("late")) { sleep(3); return; }
  if (is("flock")) {
    int ready[2];
    char byte;
    if (pipe(ready)) abort();
    if (!fork()) {
      flock(open("lock", O_CREAT | O_RDWR, 0600), LOCK_EX);
      if (write(ready[1], "", 1) == 1) _exit(read(0, &byte, 1));
    }
    if (read(ready[0], &byte, 1) == 1) flock(open("lock", O_RDWR), LOCK_EX);
  }
  take_first();
  if (is("twice")) take_first();
  pthread_create(&thread, NULL, rival, NULL);
  meet();
  if (is("readers")) pthread_rwlock_wrlock(&table);
  if (strstr(scene, "once")) { prepare(); return; }
  if (is("join")) pthread_join(thread, NULL);
  take_second();
}

TRACED next_job(int is_empty) { if (is_empty) idle(); }
TRACED process(void) { usleep(20000); }

static void *server(void *unused) {
  name("server");
  other = pthread_self();
  if (is("cancel")) pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
  /* No traced call and no wait follows the jump. */
  if (sigsetjmp(escape, 1)) for (;;) sigsuspend(&(sigset_t){0});
  for (int request = 0; request < 10; request++) {
    if (is("reply")) usleep(20000);
    if (is("drained")) { next_job(request == 9); process(); } else handle(request == 9);
  }
  idle();
  return unused;
}

static void *worker(void *unused) { name("pool"); idle(); return unused; }

int main(int count, char **arguments) {
  pthread_t thread;
  scene = arguments[count - 1];
  signal(SIGUSR1, nap);
  signal(SIGUSR2, jump);
  pthread_barrier_init(&both, NULL, 2);
  for (int index = 0; index < 3; index++) pthread_create(&thread, NULL, index ? worker : server, NULL);
  printf("%d\n", getpid());
  fflush(stdout);
  return getchar() != EOF;
}
