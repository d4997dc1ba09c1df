/* usage: loader THREADS ROUNDS keep|close PLUGIN...
 * In each round, each thread opens and runs each plug-in. */
#include "traced.h"
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

LEAF(host)

static int rounds, keep;
static char **plugins;

static void run(const char *path) {
  void *plugin = dlopen(path, RTLD_NOW);
  if (!plugin) fputs(dlerror(), stderr), exit(1);
  ((void (*)(void))dlsym(plugin, "run"))();
  if (!keep) dlclose(plugin);
}

static void *work(void *unused) {
  for (int round = 0; round < rounds; round++)
    for (char **path = plugins; *path; path++) run(*path);
  return unused;
}

int main(int argc, char **argv) {
  int count = atoi(argv[1]);
  rounds = atoi(argv[2]), keep = !strcmp(argv[3], "keep"), plugins = argv + 4;
  host();
  pthread_t threads[16];
  for (int i = 0; i < count; i++) pthread_create(&threads[i], 0, work, 0);
  for (int i = 0; i < count; i++) pthread_join(threads[i], 0);
}
