/* Prints how many bytes of a painted stack its calls use: a thread's first, those that fill buffers, and a slow one. */
#include "common.h"
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

enum { PAINT = 0xa5 };

static _Alignas(64) unsigned char stack[64 << 10];
static unsigned char *top;
static int is_fiber;

TRACED void leaf(int rounds) {
  for (int i = 0; i < rounds; i++) KEEP(i);
}

UNTRACED static void work(void) {
  top = __builtin_frame_address(0);
  for (int i = 0; i < 50000; i++) leaf(i % 10000 ? 0 : 5000000);
}

UNTRACED static void handler(int signal) { work(); }

UNTRACED static void *run(void *unused) {
  stack_t small = {.ss_sp = stack, .ss_size = sizeof stack};
  if (is_fiber) {
    ucontext_t outside, fiber;
    getcontext(&fiber);
    fiber.uc_stack = small, fiber.uc_link = &outside;
    makecontext(&fiber, work, 0);
    swapcontext(&outside, &fiber);
  } else {
    sigaltstack(&small, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
  }
  return unused;
}

UNTRACED int main(int count, char **words) {
  pthread_t thread;
  is_fiber = !strcmp(words[1], "fiber");
    /* The loader binds the hooks at their first call, with a large frame of its own. */
  leaf(0);
  memset(stack, PAINT, sizeof stack);
  pthread_create(&thread, 0, run, 0);
  pthread_join(thread, 0);
  unsigned char *deepest = stack;
  while (*deepest == PAINT) deepest++;
  printf("%td\n", top - deepest);
}
