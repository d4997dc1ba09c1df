/* Runs its arguments from a stack of 4 KiB, below which nothing is mapped. */
#include "common.h"
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

static char **command;

static void start(void) { execv(command[0], command); }

int main(int count, char **words) {
  char *pages = mmap(0, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *stack = pages + (1 << 19);
  CHECK(!mprotect(stack, 4096, PROT_READ | PROT_WRITE));
  ucontext_t fiber;
  command = words + 1;
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 4096};
  makecontext(&fiber, start, 0);
  return setcontext(&fiber);
}
