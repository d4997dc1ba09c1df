/* Threads, a child and a new program, with all signals blocked and all descriptors closed. */
#include "common.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

static void expect_blocked_and_none_pending(void) {
  sigset_t set;
  CHECK(!pthread_sigmask(SIG_BLOCK, NULL, &set) && sigismember(&set, SIGURG));
  CHECK(!sigpending(&set) && sigisemptyset(&set));
}

APART static void *posix_thread(void *result) {
  SPIN_AND_TELL(150);
  expect_blocked_and_none_pending();
  pthread_exit(result);
}

APART static int c11_thread(void *unused) {
  SPIN_AND_TELL(150);
  return 7;
}

APART static void child(void) { SPIN_AND_TELL(150); }
APART static void parent(void) { SPIN_AND_TELL(150); }
APART static void new_program(void) { SPIN_AND_TELL(150); }

int main(int count, char **words) {
  sigset_t set;
  if (count > 1) {
    CHECK(!sigpending(&set) && !sigdelset(&set, SIGCHLD) && sigisemptyset(&set));
    new_program();
    return 0;
  }
  sigfillset(&set);
  sigprocmask(SIG_SETMASK, &set, NULL);
  closefrom(3);

  pthread_t posix;
  thrd_t c11;
  void *result;
  int status;
  CHECK(!pthread_create(&posix, NULL, posix_thread, &set) && thrd_create(&c11, c11_thread, NULL) == thrd_success);
  CHECK(!pthread_join(posix, &result) && result == &set && thrd_join(c11, &status) == thrd_success && status == 7);
  if (!fork()) {
    child();
    expect_blocked_and_none_pending();
    _exit(0);
  }
  CHECK(wait(&status) > 0 && status == 0);
  parent();
  CHECK(open("/dev/null", O_RDONLY) == 3);
  execl(words[0], words[0], "again", NULL);
  return 1;
}
