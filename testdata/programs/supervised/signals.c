// Prints its pid, and then the number and the value of each signal that arrives, until its input ends.
// The argument says how it treats SIGUSR2, or that it leaves its process group.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static void report(int number, int value) { dprintf(1, "%d %d\n", number, value); }

static void on_signal(int number, siginfo_t *info, void *context) {
  report(number, info->si_code == SI_QUEUE ? info->si_value.sival_int : 0);
}

int main(int count, char **arguments) {
  const char *how = count > 1 ? arguments[1] : "";
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
  sigfillset(&action.sa_mask);
  int caught[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGSEGV, SIGRTMIN, SIGRTMAX};
  for (size_t i = 0; i < sizeof caught / sizeof *caught; i++) sigaction(caught[i], &action, NULL);

  sigset_t all;
  sigfillset(&all);
  if (!strcmp(how, "catch")) sigaction(SIGUSR2, &action, NULL);
  if (!strcmp(how, "catch-stop")) sigaction(SIGTSTP, &action, NULL);
  if (!strcmp(how, "setsid") && setsid() < 0) return 2;
  if (!strcmp(how, "sigwait") || !strcmp(how, "signalfd") || !strcmp(how, "block-all"))
    sigprocmask(SIG_BLOCK, &all, NULL);
  int descriptor = strcmp(how, "signalfd") ? -1 : signalfd(-1, &all, 0);
  if (wait(NULL) != -1 || errno != ECHILD) return 3;
  dprintf(1, "%d\n", getpid());

  for (siginfo_t info; !strcmp(how, "sigwait");)
    if (sigwaitinfo(&all, &info) > 0) on_signal(info.si_signo, &info, NULL);
  for (struct signalfd_siginfo info; read(descriptor, &info, sizeof info) > 0;) report(info.ssi_signo, info.ssi_int);
  for (char byte; read(0, &byte, 1) > 0;) sigprocmask(SIG_UNBLOCK, &all, NULL);
  return 7;
}
