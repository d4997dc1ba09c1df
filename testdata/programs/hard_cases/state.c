/* Prints what a program can see of its own state, at its start, after calls and in a child. */
#include "common.h"
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/single_threaded.h>
#include <sys/wait.h>
#include <unistd.h>

TRACED void leaf(void) { KEEP(0); }

UNTRACED static int entries(const char *path) {
  int count = 0;
  DIR *folder = opendir(path);
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

UNTRACED static void show(void) {
  int error = errno, blocked = 0;
  sigset_t mask;
  sigprocmask(SIG_BLOCK, NULL, &mask);
  for (int signal = 1; signal < NSIG; signal++) blocked += sigismember(&mask, signal) > 0;
  printf("%d %d %d %d %d %d\n", error, dlerror() != NULL, __libc_single_threaded, entries("/proc/self/task"),
         entries("/proc/self/fd"), blocked);
  fflush(stdout);
}

UNTRACED static void work(void) {
  dlopen("./missing.so", RTLD_NOW);
  errno = EDOM;
  for (int i = 0; i < 100000; i++) leaf();
  show();
}

UNTRACED int main(void) {
  show();
  work();
  pid_t child = fork();
  if (child == 0) work(), _exit(0);
  return waitpid(child, NULL, 0) != child;
}
