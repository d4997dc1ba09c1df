/* Takes its first allocation sample and backtrace on a small stack, and prints how much of it they used. */
#define _GNU_SOURCE
#include <fdr.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { PAINT = 0xa5 };

static _Alignas(64) unsigned char stack[128 << 10];
static void *volatile kept;
static unsigned char *volatile top;

__attribute__((noinline)) static void work(void) {
  top = __builtin_frame_address(0);
  kept = malloc(1001);
  fdr_backtrace();
  free(kept);
}

static void handler(int signal) { work(); }

int main(int count, char **words) {
  memset(stack, PAINT, sizeof stack);
  stack_t small = {.ss_sp = stack, .ss_size = sizeof stack};
  if (!strcmp(words[1], "fiber")) {
    ucontext_t outside, fiber;
    getcontext(&fiber);
    fiber.uc_stack = small;
    fiber.uc_link = &outside;
    makecontext(&fiber, work, 0);
    swapcontext(&outside, &fiber);
  } else {
    sigaltstack(&small, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
  }
  unsigned char *deepest = stack;
  while (*deepest == PAINT) deepest++;
  printf("%td\n", top - deepest);
}
