/* A shared object whose `run` calls `leaf` twice. With -DCONSTRUCTOR, a constructor calls it once more. */
#include "traced.h"

#pragma GCC visibility push(protected)
#ifdef BY_HAND
LEAF(leaf)
#else
__attribute__((noinline)) void leaf(void) { KEEP(); }
#endif
#pragma GCC visibility pop

void run(void) { leaf(), leaf(); }

#ifdef CONSTRUCTOR
__attribute__((constructor)) static void set_up(void) { leaf(); }
#endif
