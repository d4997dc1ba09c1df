// Allocates with each function, in sizes from 1001 on. It knows nothing of the recorder.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;
static volatile size_t too_much = (size_t)1 << 62;
void *(*hook)(size_t) = malloc;

__attribute__((noinline)) void each(void) {
  static char text[1011];
  void *block;
  errno = EDOM;
  kept = malloc(1001);
  assert(errno == EDOM);
  kept = realloc(kept, 1002);
  kept = reallocarray(kept, 17, 59);
  free(kept);
  kept = calloc(4, 251);
  kept = aligned_alloc(1, 1005);
  kept = memalign(64, 1006);
  assert(posix_memalign(&block, 64, 1007) == 0);
  kept = valloc(1008);
  kept = pvalloc(1009);
  kept = hook(1010);
  kept = strdup(memset(text, 'x', sizeof text - 1));
  free(kept);

  assert(!(kept = malloc(too_much)) && errno == ENOMEM);
  assert(!(kept = calloc(too_much + 1, 4)));
  assert(posix_memalign(&block, 3, 1999) == EINVAL);
}

__attribute__((noinline)) void *in_thread(void *unused) {
  kept = malloc(1012);
  return unused;
}

__attribute__((noinline)) void in_child(void) {
  kept = malloc(1013);
  _exit(0);
}

__attribute__((noinline)) void small(void) { free(kept = malloc(32)); }
__attribute__((noinline)) void large(void) { free(kept = malloc(32768)); }

int main(int count, char **words) {
  for (int i = 1; i < count; i++) {
    pthread_t thread;
    if (!strcmp(words[i], "each")) {
      each();
      assert(!pthread_create(&thread, 0, in_thread, 0) && !pthread_join(thread, 0));
      if (!fork()) in_child();
      wait(0);
    } else if (!strcmp(words[i], "many")) {
      for (int round = 0; round < 2000; round++) {
        for (int j = 0; j < 1000; j++) small();
        large();
      }
    } else if (!strcmp(words[i], "kill")) {
      raise(SIGKILL);
    } else {
      int flags = !strcmp(words[i], "now") ? RTLD_NOW : !strcmp(words[i], "lazy") ? RTLD_LAZY : RTLD_LAZY | RTLD_DEEPBIND;
      void *plugin = dlopen("./plugin.so", flags);
      assert(plugin && !dlclose(plugin));
    }
  }
}
