/* Works on a fiber and in a signal handler, and checks that nothing else has written to their stacks. */
#include "common.h"
#include <signal.h>
#include <string.h>
#include <ucontext.h>

enum { ROOM = 64 << 10, ALLOWED = 512 };
static char fiber_stack[ROOM], signal_stack[ROOM], *lowest;

static inline __attribute__((always_inline)) void work(void) {
  lowest = __builtin_frame_address(0);
  compute(200000000);
}

APART static void on_fiber(void) { work(); }
APART static void in_handler(int number) { work(); }

static void expect_untouched(char *stack) {
  CHECK(stack < lowest && lowest < stack + ROOM);
  while (stack < lowest - ALLOWED) CHECK(*stack++ == 1);
}

int main(void) {
  ucontext_t fiber, back;
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = memset(fiber_stack, 1, ROOM), .ss_size = ROOM};
  fiber.uc_link = &back;
  makecontext(&fiber, on_fiber, 0);
  swapcontext(&back, &fiber);
  expect_untouched(fiber_stack);

  sigaltstack(&(stack_t){.ss_sp = memset(signal_stack, 1, ROOM), .ss_size = ROOM}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
  raise(SIGUSR1);
  expect_untouched(signal_stack);
}
