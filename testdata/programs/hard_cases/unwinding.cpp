/* Leaves frames by exceptions ("throw") or by longjmp ("jump"). Each `after_*` is then called by
 * `catcher`, at another place on the stack than the dead frames. */
#include "common.h"
#include <csetjmp>
#include <pthread.h>

static bool throws;
static jmp_buf target;

extern "C" {
TRACED void leaf() { KEEP(0); }
TRACED void inner() {
  leaf();
  if (throws) throw 1;
  longjmp(target, 1);
}
TRACED void outer() { ROOM(2000); inner(); KEEP(room); }
UNTRACED void outer_from_untraced() { ROOM(200); outer(); KEEP(room); }

TRACED void after_same() { leaf(); }
TRACED void after_higher() { leaf(); }
TRACED void after_lower() { leaf(); }
TRACED void after_large() { ROOM(20000); leaf(); KEEP(room); }
UNTRACED void far_below() { ROOM(30000); after_lower(); KEEP(room); }

#define ABANDON(call) \
  if (!throws) { \
    if (!setjmp(target)) call; \
  } else \
    try { call; } catch (int) {}

TRACED void catcher() {
  ABANDON(outer());
  after_same();
  ABANDON(outer_from_untraced());
  after_higher();
  ABANDON(outer());
  far_below();
  ABANDON(outer());
  after_large();
  /* The same call takes the dead one's place, and then an exit comes first. */
  for (volatile int i = 0; i < 2; i = i + 1) { ABANDON(outer()); }
}

/* The exit of an outer call must not be taken for that of a dead inner one. */
TRACED void recurse(int depth) {
  if (depth == 3) { ABANDON(recurse(depth - 1)); }
  else if (depth > 0) recurse(depth - 1);
  else inner();
  KEEP(0);
}

TRACED void *rounds(void *) {
  for (int i = 0; i < 500; i++) catcher(), recurse(5);
  return nullptr;
}
}

UNTRACED int main(int, char **argv) {
  throws = !strcmp(argv[1], "throw");
  rounds(nullptr);
  pthread_t thread;
  pthread_create(&thread, nullptr, rounds, nullptr);
  return pthread_join(thread, nullptr);
}
