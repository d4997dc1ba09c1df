// With arguments, sets LISTEN_PIDFDID as systemd does and runs them. Without, checks that it names this process.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments) {
  struct stat pidfd;
  if (fstat(syscall(SYS_pidfd_open, getpid(), 0), &pidfd)) return 2;
  char id[32];
  snprintf(id, sizeof id, "%llu", (unsigned long long)pidfd.st_ino);
  if (count == 1) return strcmp(getenv("LISTEN_PIDFDID"), id) != 0;
  setenv("LISTEN_PIDFDID", id, 1);
  execv(arguments[1], arguments + 1);
  return 2;
}
