/* Unwinds from signals that land anywhere in the trampolines. Every backtrace has to reach `root`. */
#include "common.h"
#include <dlfcn.h>
#include <signal.h>
#include <sys/time.h>
#include <unwind.h>

static volatile long signals, in_recorder, lost;
static void *recorder;

/* Each handler sets the timer anew, so the program moves on between two signals however slow the handler is. */
UNTRACED static void set_timer(void) { setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 200}}, 0); }

TRACED void leaf(void) { KEEP(0); }
TRACED void root(void) {
  set_timer();
  while (signals < 2000) leaf();
  signal(SIGALRM, SIG_IGN);
}

struct walk { int in_recorder, reached_root; };

/* The linker may give the jumps of its PLT no unwind table. */
UNTRACED static int is_in_plt(void *address) {
#ifdef __aarch64__
  return memmem(address, 20, "\x20\x02\x1f\xd6", 4) != NULL; /* br x17 */
#else
  return !memcmp(address, "\xff\x25", 2);
#endif
}

UNTRACED static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *data) {
  struct walk *walk = data;
  Dl_info found;
  void *address = (void *)_Unwind_GetIP(context);
  if (address && dladdr(address, &found) && found.dli_fbase == recorder && !is_in_plt(address)) walk->in_recorder = 1;
  walk->reached_root |= _Unwind_GetRegionStart(context) == (_Unwind_Ptr)root;
  return _URC_NO_REASON;
}

UNTRACED static void handler(int signal) {
  struct walk walk = {0, 0};
  _Unwind_Backtrace(visit, &walk);
  in_recorder += walk.in_recorder;
  lost += walk.in_recorder && !walk.reached_root;
  signals++;
  if (signal) set_timer();
}

UNTRACED int main(void) {
  Dl_info found;
  CHECK(dladdr(dlsym(RTLD_DEFAULT, "__gmon_start__"), &found));
  recorder = found.dli_fbase;
  handler(0);
  signal(SIGALRM, handler);
  root();
  printf("%ld %ld\n", in_recorder, lost);
}
