/* Samples itself through fdr.h, and then has the recorder sample it. */
#include "common.h"
#include <errno.h>
#include <fdr.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t urgent;
static void count(int number) { urgent++; }

APART static void collected(void) { spin(150000); }
APART static void recorded(void) { SPIN_AND_TELL(150); }

static void add(const fdr_sample *sample, void *total) {
  CHECK(sample->pid == getpid() && sample->tid == gettid() && sample->depth <= 2);
  if (sample->names[0] && !strcmp(sample->names[0], "collected")) {
    CHECK(sample->cut && sample->addresses[0] - (uintptr_t)collected < 512 && !strcmp(sample->names[1], "main"));
    *(uint64_t *)total += sample->cpu_ns;
  }
}

int main(void) {
  uint64_t total = 0;
  signal(SIGURG, count);
  fdr_sampling sampling = {20000, FDR_SOURCE_AUTO};
  CHECK(fdr_sampling_start(&sampling) == EINVAL && strstr(fdr_error(), "the sampling rate is 20000"));
  sampling.hz = 500;
  CHECK(!fdr_sampling_start(&sampling) && sampling.source != FDR_SOURCE_AUTO);
  collected();
  CHECK(fdr_sampling_collect(1000000000, 2, add, &total) > 10);
  CHECK(total > 110000000 && total < 170000000);
  CHECK(!raise(SIGURG) && urgent == 1);
  fdr_sampling_stop();
  fdr_stop();

  fdr_options options = FDR_OPTIONS_INIT;
  options.sampling.hz = 1000;
  CHECK(!fdr_start(&options));
  recorded();
  fprintf(stderr, "%u Hz\n", sampling.hz);
  return fdr_snapshot("own.fdr");
}
