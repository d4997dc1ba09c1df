/* Prints its arguments, how many variables begin with PAD, and whether libm is preloaded. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **words, char **variables) {
  int pads = 0;
  for (int i = 1; i < count; i++) printf("%s ", words[i]);
  while (*variables) pads += !strncmp(*variables++, "PAD", 3);
  printf("%d %d\n", pads, !!strstr(getenv("LD_PRELOAD") ?: "", "libm.so.6"));
}
