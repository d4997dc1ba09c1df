/* Runs one library, and then another in its place. With an argument, the second also takes the first one's path. */
#include "common.h"
#include <dlfcn.h>

APART static void run(const char *path, const char *name) {
  void *library = dlopen(path, RTLD_NOW);
  CHECK(library);
  ((void (*)(void))dlsym(library, name))();
  CHECK(!dlclose(library));
}

int main(int count, char **words) {
  run("./first.so", "first");
  CHECK(count == 1 || !rename("second.so", "first.so"));
  run(count == 1 ? "./second.so" : "./first.so", "second");
}
