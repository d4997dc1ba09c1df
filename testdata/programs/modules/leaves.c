/* Calls two functions. Checks that no code is left writable, and prints whether each function is patched. */
#include "traced.h"
#include <string.h>

LEAF(first)
LEAF(second)

int main(void) {
  first(), second(), second();
  FILE *maps = fopen("/proc/self/maps", "r");
  for (char line[4096]; fgets(line, sizeof line, maps);) CHECK(!strstr(line, " rwx"));
  printf("%d %d\n", *(volatile unsigned char *)first != 0xeb, *(volatile unsigned char *)second != 0xeb);
}
