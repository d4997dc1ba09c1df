// Compiled twice, with ENTRY as two names. Each copy has a `helper` of its own, and both have the header's `shared`.
#include <stdlib.h>

#include "shared.h"

#line 1 FILE_NAME
__attribute__((noinline, noclone)) static void helper(size_t size) {
    void *volatile kept = malloc(size);
    free(kept);
}

void ENTRY(size_t size) {
    helper(size);
    shared(size);
    __asm__ volatile("");
}
