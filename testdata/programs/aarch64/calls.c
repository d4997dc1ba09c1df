/* Calls with arguments, a tail call into a shared library, events, vfork and malloc.
 * With -DLIBRARY it is that library, whose branch targets the CPU must go on checking. */
#include "../hard_cases/common.h"

#ifdef LIBRARY
TRACED long in_library(long x) { return x + 1; }
/* It is here because llvm-xray cannot read a map that has this kind of sled. */
TRACED void typed(void) { __xray_typedevent(7, "typed", 5); }
#else
#include <fdr.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

long in_library(long x);
void typed(void);
static sigjmp_buf refused;

__attribute__((noinline)) long tail(long x) { return in_library(x); }
TRACED __attribute__((xray_always_instrument, xray_log_args(1))) long request(long number) { return 2 * tail(number); }
TRACED void events(void) {
  __xray_customevent("hello", 5);
  typed();
}
TRACED void allocate(void) {
  void *block = malloc(1 << 20);
  KEEP(block);
  free(block);
}

UNTRACED static void on_refusal(int signal) { siglongjmp(refused, 1); }

UNTRACED int main(void) {
  for (long number = 0; number < 100; number++) CHECK(request(number) == 2 * number + 2);
  events();

  fdr_alloc_rate(1);
  fdr_alloc_switch(1);
  allocate();
  fdr_alloc_switch(0);

  int status;
  if (!vfork()) _exit(3);
  CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 3);

  signal(SIGILL, on_refusal);
  if (getauxval(AT_HWCAP2) & HWCAP2_BTI && !sigsetjmp(refused, 1)) {
    long (*volatile past_landing_pad)(long) = (void *)((char *)in_library + 4);
    past_landing_pad(0);
    CHECK(!"the library has lost its protection");
  }
}
#endif
