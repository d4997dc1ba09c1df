/* usage: fibers mapped|local|abandoned|waiting
 * Two fibers take turns, on mapped stacks or on local arrays. Or very many start and never end,
 * on stacks that are unmapped or kept, under a scheduler that is not traced. */
#include "common.h"
#include <sys/mman.h>
#include <ucontext.h>

#define STACK (64 << 10)

static ucontext_t scheduler, fibers[2], *current;

TRACED void leaf(void) { KEEP(0); }
TRACED void step(void) { leaf(); }
TRACED void yield(void) { swapcontext(current, &scheduler); KEEP(0); }
TRACED void fiber(void) { for (int i = 0; i < 1000; i++) step(), yield(); }
TRACED void between(void) { leaf(); }

UNTRACED static void resume(ucontext_t *context) { swapcontext(&scheduler, current = context); }

UNTRACED static void prepare(ucontext_t *context, char *stack) {
  getcontext(context);
  context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
  context->uc_link = &scheduler;
  makecontext(context, fiber, 0);
}

UNTRACED static char *map(size_t bytes) {
  return mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

TRACED void take_turns(void) {
  for (int i = 0; i <= 1000; i++) resume(&fibers[0]), resume(&fibers[1]), between();
}

/* More frames than the shadow stack holds. */
TRACED void start_many(int unmaps) {
  enum { COUNT = 40000 };
  char *stacks = map((size_t)COUNT * STACK);
  for (size_t i = 0; i < COUNT; i++) {
    char *stack = stacks + (unmaps ? i : COUNT - 1 - i) * STACK;
    prepare(&fibers[0], stack);
    resume(&fibers[0]);
    if (unmaps) munmap(stack, STACK);
  }
  between();
}

UNTRACED int main(int argc, char **argv) {
  char local[2][STACK];
  int is_local = !strcmp(argv[1], "local");
  if (is_local || !strcmp(argv[1], "mapped")) {
    for (int i = 0; i < 2; i++) prepare(&fibers[i], is_local ? local[i] : map(STACK));
    take_turns();
  } else {
    start_many(!strcmp(argv[1], "abandoned"));
  }
}
