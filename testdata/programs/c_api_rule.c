/* Has one slow call among quick ones, and a rule that saves it. */
#include <fdr.h>
#include <unistd.h>

static __attribute__((noinline)) void stall(void) { usleep(600 * 1000); }
static __attribute__((noinline)) void handle(int request) {
  if (request == 3) stall();
}

int main(void) {
  fdr_options options = FDR_OPTIONS_INIT;
  options.when = "handle>500ms";
  options.snapshot_path = "own.fdr";
  if (fdr_start(&options)) return 1;
  for (int request = 0; request < 6; request++) handle(request);
  return 0;
}
