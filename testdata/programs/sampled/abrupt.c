/* Children that are shorter than a tick, and end without `exit`. It prints the CPU time that they spin. */
#include "common.h"
#include <sys/wait.h>
#include <unistd.h>

enum { CHILDREN = 80, MICROSECONDS = 2000 };

int main(void) {
  /* The programs that they start would add their own time. */
  unsetenv("LD_PRELOAD");
  char *arguments[] = {"/bin/true", NULL};
  for (int child = 0; child < CHILDREN; child++) {
    if (!fork()) {
      spin(MICROSECONDS);
      if (child % 4 == 1) execv(*arguments, arguments);
      if (child % 4 == 2) execvp(*arguments, arguments);
      if (child % 4 == 3) execve(*arguments, arguments, arguments + 1);
      _exit(child % 4);
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
  }
  printf("children %ld\n", CHILDREN * MICROSECONDS * 1000L);
}
