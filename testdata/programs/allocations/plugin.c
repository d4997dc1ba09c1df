// Allocates as it is loaded.
#include <stdlib.h>

static void *volatile kept;

__attribute__((constructor)) static void in_plugin(void) {
  kept = malloc(1014);
  free(kept);
  kept = 0;
}
