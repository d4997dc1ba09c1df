/* Takes a backtrace under two callers. */
#include <fdr.h>

__attribute__((noipa)) static void inner(void) { fdr_backtrace(); }
__attribute__((noipa)) static void outer(void) { inner(); }

int main(void) { outer(); }
