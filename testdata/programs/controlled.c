// Does what each line of its input says, and answers with its pid and whether `inner` has its sled patched.
// With -DPLUGIN it is the library that "open" loads.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRACED __attribute__((noinline))
#define UNTRACED __attribute__((no_instrument_function, xray_never_instrument))

static volatile long one = 1;

#ifdef PLUGIN
TRACED long plugged(void) { return one; }
#else
TRACED long inner(long x) { return x + one; }
TRACED long outer(long x) { return inner(inner(x)) * one; }
TRACED long tail(long x) { return outer(x); }
TRACED long descend(long depth) { return depth ? descend(depth - 1) * one + one : tail(0); }
TRACED long slow(void) { return usleep(30000) + one; }

UNTRACED static void *spin(void *unused) {
  for (long round = 1;; round++) {
    if (descend(round % 7) != round % 7 + 2) abort();
    if (round % 256 == 0) usleep(50);
  }
  return unused;
}

UNTRACED int main(int count, char **words) {
  char line[16];
  long (*plugged)(void) = NULL;
  pthread_t thread;
  // What it has read ahead would be lost at an exec.
  setvbuf(stdin, NULL, _IONBF, 0);
  while (count && scanf("%15s", line) == 1) {
    if (!strcmp(line, "work") && outer(0) + (plugged ? plugged() : 1) != 3) abort();
    if (!strcmp(line, "slow")) slow();
    if (!strcmp(line, "spin")) pthread_create(&thread, NULL, spin, NULL);
    if (!strcmp(line, "open")) plugged = (long (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "plugged");
    if (!strcmp(line, "exec")) execv(words[0], words);
    if (!strcmp(line, "leave")) pthread_exit(NULL);
    if (!strcmp(line, "fork") && fork()) {
      int status;
      return wait(&status) < 0 || status;
    }
    printf("pid=%d patched=%d\n", getpid(), *(volatile unsigned char *)inner == 0x41);
    fflush(stdout);
  }
  return 0;
}
#endif
