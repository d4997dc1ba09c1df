/* Spends its time in sleds. */
#include <time.h>

__attribute__((noinline)) static void nothing(void) { __asm__ volatile(""); }

int main(void) {
  while (clock() < CLOCKS_PER_SEC / 2)
    for (int round = 0; round < 10000; round++) nothing();
}
