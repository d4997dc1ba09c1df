/* Starts the recorder with the options of other releases and with wrong ones, and prints what it is told. */
#include <fdr.h>
#include <stddef.h>
#include <stdio.h>

static void try(const fdr_options *options) {
  int code = fdr_start(options);
  code ? printf("%d %s\n", code, fdr_error()) : puts("ok");
  fdr_stop();
}

int main(void) {
  struct { fdr_options known; uint64_t later; } grown = {FDR_OPTIONS_INIT, 0};
  fdr_options blank = {0}, options = FDR_OPTIONS_INIT;
  grown.known.struct_size = sizeof grown;
  try(&grown.known);
  grown.later = 1;
  try(&grown.known);
  try(&blank);
  blank.struct_size = offsetof(fdr_options, samples_size);
  try(&blank);
  options.size = 1;
  try(&options);
  options.size = 0;
  options.ring_file = "ring";
  fdr_start(&options);
  fdr_event("kept", 4);
  fdr_stop();
  try(&options);
  return 0;
}
