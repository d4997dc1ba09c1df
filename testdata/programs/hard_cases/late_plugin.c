/* An uninstrumented host that takes many thread keys and then loads a plugin, whose first event must not allocate. */
#include "common.h"
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#ifdef PLUGIN
TRACED void plugged(void) { KEEP(0); }
#else
int main(void) {
  pthread_key_t key;
  for (int i = 0; i < 40; i++) CHECK(!pthread_key_create(&key, 0));
  void (*plugged)(void) = dlsym(dlopen("./plugin.so", RTLD_NOW), "plugged");
  size_t before = mallinfo2().uordblks;
  plugged();
  CHECK(mallinfo2().uordblks == before);
}
#endif
