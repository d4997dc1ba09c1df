/* Loads and unloads a plugin many times, and prints by how many pages its private memory has grown. */
#include <dlfcn.h>
#include <stdio.h>

static long after(int rounds) {
  long resident = 0, shared = 0;
  while (rounds--) dlclose(dlopen("./plugin.so", RTLD_NOW));
  FILE *sizes = fopen("/proc/self/statm", "r");
  if (fscanf(sizes, "%*d %ld %ld", &resident, &shared) != 2) return -1;
  fclose(sizes);
  return resident - shared;
}

int main(void) {
  long before = after(100);
  printf("%ld\n", after(1000) - before);
}
