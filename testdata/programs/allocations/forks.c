/* Has children that all begin at the same point, and each allocate 64 KiB once. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;

int main(void) {
  kept = malloc(1);
  for (int child = 0; child < 200; child++) {
    if (!fork()) _exit(!(kept = malloc(65536)));
    wait(NULL);
  }
}
