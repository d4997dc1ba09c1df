// A service that uses socket activation, the watchdog and the descriptor store through libsystemd.
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int sd_listen_fds(int unset);
int sd_watchdog_enabled(int unset, uint64_t *period);
int sd_notify(int unset, const char *state);
int sd_notifyf(int unset, const char *format, ...);
int sd_notify_barrier(int unset, uint64_t timeout);
int sd_pid_notify_with_fds(pid_t pid, int unset, const char *state, const int *descriptors, unsigned count);

static volatile sig_atomic_t terminations;
static void on_termination(int number) { terminations++; }

// With an argument, it feeds the watchdog until SIGTERM.
int main(int count, char **arguments) {
  const uint64_t minute = 60000000;
  signal(SIGTERM, on_termination);
  int ends[2];
  if (pipe(ends) || write(ends[1], "stored", 6) != 6) return 2;
  sd_notifyf(0, "READY=1\nMAINPID=%d", getpid());
  sd_pid_notify_with_fds(0, 0, "FDSTORE=1", ends, 1);
  if (fork() == 0) _exit(sd_notify(0, "STATUS=from a child") <= 0 || sd_notify_barrier(0, minute) <= 0);
  int status;
  if (wait(&status) < 0 || status || sd_notify_barrier(0, minute) <= 0) return 3;
  do sd_notify(0, "WATCHDOG=1");
  while (count > 1 && (poll(NULL, 0, 100), !terminations));
  // Time for a second SIGTERM, which must not come.
  if (count > 1) poll(NULL, 0, 500);
  printf("sockets %d, watchdog %d, terminations %d\n", sd_listen_fds(0), sd_watchdog_enabled(0, NULL), terminations);
  sd_notify(0, "STOPPING=1");
}
