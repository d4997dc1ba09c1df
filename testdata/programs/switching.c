// Serves 32 requests. In the middle of one call of `hash` it has that function switched off, and in the
// middle of a later one on again. Its argument is the path of `fdr`.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define TRACED __attribute__((noinline))
#define UNTRACED __attribute__((no_instrument_function, xray_never_instrument))

static const char *fdr;
static volatile long work;

UNTRACED static void control(const char *order) {
  char line[4096];
  snprintf(line, sizeof line, "env -u LD_PRELOAD '%s' ctl %d %s", fdr, getpid(), order);
  if (system(line)) abort();
}

TRACED void mix(void) { work++; }

TRACED void hash(const char *order) {
  if (order) control(order);
  mix();
  work++;
}

TRACED void request(const char *order) {
  hash(order);
  work++;
}

int main(int count, char **words) {
  fdr = words[count - 1];
  for (int number = 0; number < 32; number++) request(number == 10 ? "skip hash" : number == 21 ? "skip" : NULL);
  return 0;
}
