/* A thread with a small stack takes a snapshot, while `doze` sleeps on another. */
#include <fdr.h>
#include <pthread.h>
#include <unistd.h>

__attribute__((noinline)) static void doze(void) { for (;;) sleep(100); }
static void *sleeper(void *unused) { doze(); return unused; }
static void *save(void *unused) { return fdr_snapshot("small.fdr") ? "failed" : unused; }

int main(void) {
  fdr_options options = FDR_OPTIONS_INIT;
  pthread_attr_t small;
  pthread_t thread;
  void *failure;
  options.flags = FDR_WAITS;
  if (fdr_start(&options)) return 1;
  pthread_create(&thread, NULL, sleeper, NULL);
  sleep(1);
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 48 << 10);
  pthread_create(&thread, &small, save, NULL);
  pthread_join(thread, &failure);
  return failure != NULL;
}
