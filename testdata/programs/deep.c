/* usage: deep DEPTH
 * Recurses that deep, and aborts. With 0, it returns. */
#include <stdlib.h>

__attribute__((noinline)) void descend(int depth) {
  if (depth == 1) abort();
  if (depth > 1) descend(depth - 1);
  __asm__ volatile("" ::: "memory");
}

int main(int argc, char **argv) { descend(atoi(argv[argc - 1])); }
