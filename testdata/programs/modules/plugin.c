/* A shared object. Its constructor, its destructor and `run` each call the function -DNAME once. */
#include "traced.h"

#pragma GCC visibility push(protected)
LEAF_NAMED(NAME)
#pragma GCC visibility pop

void run(void) { NAME(); }
__attribute__((constructor, destructor)) static void at_each_end(void) { NAME(); }
