/* Tail calls, inlining, alloca, arguments on the stack, and recursion deeper than the shadow stack. */
#include "common.h"
#include <alloca.h>

TRACED void leaf(void) { KEEP(0); }
TRACED void many(long a, long b, long c, long d, long e, long f, long g) { KEEP(g); leaf(); }
__attribute__((noinline)) void tail_callee(void) { leaf(); KEEP(0); }
__attribute__((noinline)) void tail_caller(void) { leaf(); tail_callee(); }
__attribute__((always_inline)) static inline void inlined(long n) { leaf(); many(n, n, n, n, n, n, n); leaf(); }
TRACED void host(long n) { many(n, n, n, n, n, n, n); inlined(n); inlined(n); }
TRACED void grows(long n) { leaf(); KEEP(alloca(n * 100)); leaf(); }
TRACED void deep(long n) { if (n > 1) deep(n - 1); KEEP(0); }

TRACED int main(int argc, char **argv) {
  for (int i = 1; i <= 1000; i++) tail_caller(), host(i), grows(i);
  deep(atol(argv[1]));
  leaf();
}
