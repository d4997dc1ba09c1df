/* Works while its parent, the supervisor, is stopped. With an argument, it also floods the queues with mappings. */
#include "common.h"
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

APART static void meanwhile(void) { SPIN_AND_TELL(600); }
APART static void afterwards(void) { SPIN_AND_TELL(300); }

int main(int count, char **words) {
  kill(getppid(), SIGSTOP);
  meanwhile();
  for (int round = 0; count > 1 && round < 2000; round++)
    munmap(mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
  kill(getppid(), SIGCONT);
  usleep(300000);
  afterwards();
}
