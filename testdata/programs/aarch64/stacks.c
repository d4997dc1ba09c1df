/* Takes backtraces through frames of several shapes, or from signals that land anywhere in traced code.
 * usage: stacks shapes|bare|signals */
#include "../hard_cases/common.h"
#include <fdr.h>
#include <signal.h>
#include <sys/time.h>

static volatile long signals;

TRACED void take(void) { fdr_backtrace(); }
TRACED void large(void) { ROOM(600000); take(); KEEP(room); }
TRACED void growing(int bytes) { ROOM(bytes); large(); KEEP(room); }
TRACED int compare(const void *a, const void *b) { return take(), 0; }

/* Has a frame record, but no unwind table. */
void bare(void (*next)(void));
__asm__(".text; .type bare, %function; bare: stp x29, x30, [sp, -64]!; mov x29, sp; blr x0\n"
        "ldp x29, x30, [sp], 64; ret; .size bare, . - bare");

UNTRACED static void handler(int signal) { fdr_backtrace(), signals++; }
TRACED void leaf(void) { KEEP(0); }
TRACED void middle(void) { leaf(), leaf(); }
TRACED void root(void) {
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, 0);
  while (signals < 300) middle();
  signal(SIGALRM, SIG_IGN);
}

TRACED int main(int argc, char **argv) {
  if (!strcmp(argv[1], "shapes")) {
    growing(argc * 100);
    qsort((int[2]){0}, 2, sizeof(int), compare);
  } else if (!strcmp(argv[1], "bare")) {
    bare(take);
  } else {
    signal(SIGALRM, handler);
    root();
  }
  return 0;
}
