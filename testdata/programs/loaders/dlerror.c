/* Leaves an error of the loader pending while it makes its first traced call, and its first call of some interposers. */
#include "../modules/traced.h"
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

__attribute__((noinline)) void *work(void *unused) { return KEEP(), unused; }

__attribute__((no_instrument_function)) int main(void) {
  CHECK(!dlerror());
  CHECK(!dlopen("./absent.so", RTLD_NOW));
  pthread_t thread;
  work(NULL);
  CHECK(!pthread_create(&thread, NULL, work, NULL) && !pthread_join(thread, NULL));
  signal(SIGUSR1, SIG_IGN);
  CHECK(!system("true") && execl("./absent", "absent", NULL) == -1);
  CHECK(strstr(dlerror() ?: "", "absent.so"));
}
