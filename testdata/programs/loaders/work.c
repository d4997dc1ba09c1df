/* Calls `work` 100 times, also in a forked child, and with -DTHREADS in each of 300 threads, one after the other.
 * With -DPLUGIN the threads are a plugin's, which -DHOST loads after its own calls. */
#include "../modules/traced.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))

#ifdef BY_HAND
LEAF(work)
#else
__attribute__((noinline)) void work(void) { KEEP(); }
#endif

UNTRACED static void *rounds(void *unused) {
  for (int i = 0; i < 100; i++) work();
  return unused;
}

#if defined THREADS || defined PLUGIN
UNTRACED void threads(void) {
  for (int i = 0; i < 300; i++) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, rounds, NULL) && !pthread_join(thread, NULL));
  }
}
#endif

#ifndef PLUGIN
UNTRACED int main(void) {
  rounds(NULL);
  if (!fork()) rounds(NULL), _exit(0);
  int status;
  CHECK(wait(&status) > 0 && status == 0);
#ifdef THREADS
  threads();
#endif
#ifdef HOST
  void *plugin = dlopen("./plugin.so", RTLD_NOW);
  CHECK(plugin);
  ((void (*)(void))dlsym(plugin, "threads"))();
#endif
  puts("done");
}
#endif
